"""What an agent sees and does, as plain data that a checkpoint can hold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import getitem
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.void]
"""One record of `Spaces.row` for each stream."""


def require_fit(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The values in this dtype. Floats may be rounded, but a ValueError says if whole numbers cannot hold them."""
    if dtype.kind == "f" or values.dtype == dtype:
        return values.astype(dtype, copy=False)
    with np.errstate(invalid="ignore"):
        cast = values.astype(dtype)
    if (changed := cast != values).any():
        raise ValueError(f"its dtype {dtype} cannot hold {values[changed][0]}. Declare a Box with dtype=np.float32.")
    return cast


@dataclass(frozen=True)
class Input:
    """One array of an observation. A Dict or a Tuple has several, and `path` leads to each."""

    path: tuple[str | int, ...]
    kind: Literal["values", "image", "categories"]
    shape: tuple[int, ...]  # of an image: height, width, channels
    dtype: str
    ranges: tuple[tuple[int, int], ...] = ()  # of categories: each element's first value and count
    given_dtype: str = field(default="", compare=False)  # the env's own, where the replay storage keeps another
    levels: tuple[int, int] | None = field(default=None, compare=False)  # the bounds of a Box of whole numbers

    def pick(self, observation: Any) -> Any:
        return reduce(getitem, self.path, observation)


@dataclass(frozen=True)
class ActionPart:
    """How an action of a Dict, Tuple or OneOf space, or a part of it, is put together from flat numbers."""

    kind: Literal["dict", "tuple", "one_of", "number", "array"]
    key: str | int = 0  # in the part around it
    dtype: str = "int64"
    shape: tuple[int, ...] = ()
    parts: tuple["ActionPart", ...] = ()

    def build(self, numbers: Iterator[float]) -> Any:
        match self.kind:
            case "dict":
                return {part.key: part.build(numbers) for part in self.parts}
            case "tuple":
                return tuple(part.build(numbers) for part in self.parts)
            case "one_of":
                return (index := int(next(numbers))), self.parts[index].build(numbers)
            case "number":
                return int(next(numbers))
        return np.fromiter(numbers, self.dtype, math.prod(self.shape)).reshape(self.shape)


@dataclass(frozen=True)
class Spaces:
    inputs: tuple[Input, ...]
    actions: tuple[int, ...] | tuple[tuple[float, ...], ...]  # the agent chooses an index into these
    masked: bool
    action_dtype: str = "int64"
    action_shape: tuple[int, ...] = ()
    action_layout: ActionPart | None = None  # of a Dict, Tuple or OneOf

    def action(self, index: int) -> Any:
        """As the env takes it."""
        action = self.actions[index]
        if isinstance(action, int):
            return action
        if self.action_layout:
            return self.action_layout.build(iter(action))
        return np.array(action, self.action_dtype).reshape(self.action_shape)

    def action_table(self) -> NDArray[Any]:
        """Every action in one array. That of a Dict, Tuple or OneOf has the numbers of its parts in turn."""
        return np.array(self.actions, self.action_dtype).reshape(-1, *self.action_shape)

    @property
    def has_image(self) -> bool:
        return any(part.kind == "image" for part in self.inputs)

    @property
    def states(self) -> int | None:
        """How many observations there can be, if all are discrete."""
        if any(part.kind != "categories" for part in self.inputs):
            return None
        return math.prod(count for part in self.inputs for _, count in part.ranges)

    def described(self) -> list[dict[str, Any]]:
        return [{"path": x.path, "kind": x.kind, "shape": x.shape, "dtype": x.dtype} for x in self.inputs]

    @cached_property
    def input_fields(self) -> list[str]:
        return [f"input{index}" for index in range(len(self.inputs))]

    @cached_property
    def row(self) -> np.dtype[np.void]:
        """One step of one stream: what arrived from the env, and the action chosen in reply."""
        return np.dtype(
            [
                *((name, part.dtype, part.shape) for name, part in zip(self.input_fields, self.inputs, strict=True)),
                ("mask", bool, (len(self.actions),)),  # the legal actions
                ("reward", np.float32),  # for the step that led here
                ("episode_step", np.int32),  # steps since the episode began
                ("last", bool),  # the episode's final observation, which starts no transition
                ("terminal", bool),  # nothing after this row counts towards earlier returns
                ("action", np.int64),
            ],
            align=True,
        )
