"""What an agent sees and does, as plain data that a checkpoint can hold."""

import math
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import getitem
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.void]
"""One record of `Spaces.row` for each stream."""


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
class Spaces:
    inputs: tuple[Input, ...]
    actions: tuple[int, ...] | tuple[tuple[float, ...], ...]  # the agent chooses an index into these
    masked: bool
    action_dtype: str = "int64"
    action_shape: tuple[int, ...] = ()

    def action(self, index: int) -> Any:
        """As the env takes it."""
        action = self.actions[index]
        return action if isinstance(action, int) else np.array(action, self.action_dtype).reshape(self.action_shape)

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
        """One moment of one stream: what arrived from the env, and the action chosen in reply."""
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
