"""Looks settings up in the schema."""

from collections.abc import Iterator
from functools import cache
from typing import Any, get_type_hints

from pydantic.fields import FieldInfo

from dqnctl.config.kinds import Schedule, Section, alternatives, is_code, sections
from dqnctl.config.layer import Key
from dqnctl.config.schema import Config, Run
from dqnctl.config.scopes import Defines, Scope

CUSTOM_TYPE = "file.py:Name"


@cache
def kinds_in(section: type[Section]) -> dict[str, Any]:
    hints = get_type_hints(section, include_extras=True)
    if issubclass(section, Schedule):  # hints leave a generic's parameter open
        (value_kind,) = section.__pydantic_generic_metadata__["args"]
        hints |= {"start": value_kind, "end": value_kind}
    return {name: hints[name] for name in section.model_fields}


def types_of(kind: Any) -> dict[str, type[Section]]:
    """The variants of a section that has a `type`, by that type; the default comes first."""
    return {option.model_fields["type"].default: option for option in sections(kind) if "type" in option.model_fields}


def variant(types: dict[str, type[Section]], name: str) -> type[Section]:
    """The section for a type, which may name the user's code."""
    return types[CUSTOM_TYPE if is_code(name) else name]


def is_plain_section(kind: Any) -> bool:
    """Whether only nested keys can stand here, as opposed to a setting that is a number or a schedule, say."""
    return sections(kind) == alternatives(kind)


def walk(section: type[Section], key: Key = ()) -> Iterator[tuple[Key, type[Section], FieldInfo]]:
    """Every key below a section, once for each variant that has it."""
    for name, kind in kinds_in(section).items():
        yield (*key, name), section, section.model_fields[name]
        for inner in sections(kind):
            if not issubclass(inner, Schedule):
                yield from walk(inner, (*key, name))


def flat(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested values by their dotted keys."""
    for name, value in values.items():
        if isinstance(value, dict) and value:
            yield from flat(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


@cache
def scope_of(key: str) -> Scope:
    """That of the setting's own field, or else of the nearest section around it. By default nothing may change."""
    path = tuple(key.split("."))
    marked = {
        known: note
        for known, _, field in walk(Config)
        for note in field.metadata
        if isinstance(note, Scope) and path[: len(known)] == known
    }
    return marked[max(marked, key=len)] if marked else Scope(Defines.EXPERIMENT, fixed=True)


MACHINE_KEYS = tuple(
    name
    for name, field in Run.model_fields.items()
    if field.default == "auto" and scope_of(f"run.{name}").defines == Defines.EXECUTION
)
"""The keys of `run` that each machine can choose for itself."""
