"""The kinds of value that settings take, each with the words that errors and the reference use for it."""

import math
import re
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

T = TypeVar("T")
Real = TypeVar("Real", int, float)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, validate_default=True)


class Called:
    """Names the values of a kind in plain words."""

    def __init__(self, *words: str) -> None:
        self.words = words


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):  # which pydantic would take as 0 or 1
        raise ValueError("not a number")
    return value


def _seconds(value: Any) -> Any:
    if isinstance(value, str) and (match := re.fullmatch(r"([\d.]+) *([smhd])", value)):
        return float(match[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[match[2]]
    return value


_Int = Annotated[int, Field(lt=2**63), BeforeValidator(_not_a_switch)]
_Float = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_not_a_switch)]

Count = Annotated[_Int, Field(ge=1), Called("a whole number from 1")]
Natural = Annotated[_Int, Field(ge=0), Called("a whole number from 0")]
Few = Annotated[_Int, Field(ge=1, le=4096), Called("a whole number from 1 to 4096")]
NoneOrFew = Annotated[_Int, Field(ge=0, le=4096), Called("a whole number from 0 to 4096")]
BatchSize = Annotated[_Int, Field(ge=1, le=65_536), Called("a whole number from 1 to 65536")]
Several = Annotated[_Int, Field(ge=2, le=1024), Called("a whole number from 2 to 1024")]
Number = Annotated[_Float, Called("a number")]
Positive = Annotated[_Float, Field(gt=0), Called("a number above 0")]
NonNegative = Annotated[_Float, Field(ge=0), Called("a number from 0")]
NonPositive = Annotated[_Float, Field(le=0), Called("a number up to 0")]
Probability = Annotated[_Float, Field(ge=0, le=1), Called("a number from 0 to 1")]
Rate = Annotated[_Float, Field(gt=0, le=1), Called("a number above 0 and up to 1")]
Decay = Annotated[_Float, Field(ge=0, lt=1), Called("a number from 0 to below 1")]
Share = Annotated[str, Field(pattern=r"^\d{1,6}(\.\d+)? ?%$"), Called("a share of the run such as 10%")]
Duration = Annotated[Positive, BeforeValidator(_seconds), Called("a time (seconds, or 90m, 2h)")]
Switch = Annotated[bool, Called("true", "false")]
Off = Annotated[Literal[False], Called("false", "true")]  # beside a section, whose defaults `true` stands for
Text = Annotated[str, Called("text")]
Names = Annotated[list[Annotated[str, BeforeValidator(str)]], Field(max_length=10_000), Called("a list of names")]
Arguments = Annotated[dict[str, JsonValue], Called("names with values")]
Widths = Annotated[list[Count], Field(max_length=100), Called("a list of widths such as [256, 256]")]
Bits = Annotated[_Int, Field(ge=1, le=20), Called("a whole number from 1 to 20")]
Range = Annotated[tuple[Number, Number], Called("[low, high]")]
Crop = Annotated[tuple[Natural, Count, Natural, Count], Called("[top, bottom, left, right]")]
Size = Annotated[tuple[Few, Few], Called("[height, width]")]
Convolutions = Annotated[
    list[tuple[Few, Few, Few]], Field(min_length=1, max_length=100), Called("[[filters, kernel, stride], ...]")
]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d{1,2})?)$"), Called("auto, cpu, cuda or cuda:N")]
_PLACE = r"([^\x00-\x1f\x85\u2028\u2029]+\.py|\w+(\.\w+)*):"  # of the user's code: a file or a module
Code = Annotated[str, Field(pattern=rf"^{_PLACE}\w+$"), Called("file.py:Name", "module:Name")]
WrapperName = Annotated[str, Field(pattern=rf"^({_PLACE})?\w+$"), Called("a class of gymnasium.wrappers")]
EnvId = Annotated[
    str, Field(pattern=rf"^({_PLACE})?[\w./-]+$"), Called("an id such as CartPole-v1", "my_env.py:Name", "module:Name")
]


def is_code(setting: object) -> bool:
    """Whether a setting names the user's own code."""
    return isinstance(setting, str) and ":" in setting


class Schedule(Section, Generic[T]):
    """Goes from `start` to `end`, and then stays there."""

    start: T
    end: T
    steps: Count | Share
    shape: Literal["linear", "cosine", "exponential"] = "linear"

    def at(self: "Schedule[float]", step: int) -> float:
        """Once a share of the run has been turned into steps."""
        share = min(1.0, step / int(self.steps))
        if self.shape == "exponential":
            return self.start ** (1 - share) * self.end**share
        if self.shape == "cosine":
            share = (1 - math.cos(math.pi * share)) / 2
        return self.start * (1 - share) + self.end * share


def highest(setting: Real | Schedule[Real]) -> Real:
    """The largest value that a setting takes during a run."""
    return max(setting.start, setting.end) if isinstance(setting, Schedule) else setting


def schedules_in(section: Section, prefix: str = "") -> Iterator[tuple[str, Schedule[float]]]:
    """Each by its dotted key."""
    for name, value in section:
        if isinstance(value, Schedule):
            yield prefix + name, value
        elif isinstance(value, Section):
            yield from schedules_in(value, f"{prefix}{name}.")


def alternatives(kind: Any) -> list[Any]:
    """The members of a union, or the kind alone."""
    if get_origin(kind) in (Union, UnionType):
        return [option for member in get_args(kind) for option in alternatives(member)]
    return [kind]


def sections(kind: Any) -> list[type[Section]]:
    return [option for option in alternatives(kind) if isinstance(option, type) and issubclass(option, Section)]


def names(kind: Any) -> list[str]:
    """The fixed words that a kind accepts."""
    return [name for option in alternatives(kind) if get_origin(option) is Literal for name in get_args(option)]


def describe(kind: Any) -> str:
    words: list[str] = []
    for option in alternatives(kind):
        if option is NoneType:
            words.append("null")
        elif get_origin(option) is Literal:
            words += get_args(option)
        elif get_origin(option) is Annotated:
            words += [note.words for note in option.__metadata__ if isinstance(note, Called)][-1]
        else:
            words.append("{" + ", ".join(option.model_fields) + "}")
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
