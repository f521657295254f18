"""From Gymnasium's spaces to ours."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from dqnctl.config import schema
from dqnctl.core.spaces import Input
from dqnctl.errors import InputError

MAX_ACTIONS = 10_000
MIN_IMAGE_SIDE = 16  # smaller byte arrays are grids of codes more often than images

_COMPACT_DTYPES = ("bool", "uint8", "int8", "int16", "float16")  # others are kept as float32, which networks take


def is_image(space: Space[Any]) -> bool:
    if not (isinstance(space, spaces.Box) and space.dtype == np.uint8 and (space.high == 255).all()):
        return False
    if len(space.shape) not in (2, 3):
        return False
    height, width, channels = channels_last(space.low).shape
    return channels <= 4 and min(height, width) >= MIN_IMAGE_SIDE


def channels_last(image: np.ndarray) -> np.ndarray:
    if image.ndim == 2:
        return image[..., None]
    return np.moveaxis(image, 0, -1) if image.shape[0] <= 4 < image.shape[-1] else image


def crop_of(image: schema.Image, height: int, width: int) -> tuple[int, int, int, int]:
    top, bottom, left, right = crop = image.crop or (0, height, 0, width)
    if not (top < bottom <= height and left < right <= width):
        raise InputError(
            f"env.image.crop keeps image[top:bottom, left:right], and {list(crop)} is no part of {height} x {width}."
        )
    return crop


def inputs_of(space: Space[Any], images: bool, path: tuple[str | int, ...] = ()) -> Iterator[Input]:
    match space:
        case spaces.Dict():
            for name, inner in space.spaces.items():
                yield from inputs_of(inner, images, (*path, name))
        case spaces.Tuple():
            for index, inner in enumerate(space.spaces):
                yield from inputs_of(inner, images, (*path, index))
        case spaces.Discrete():
            yield Input(path, "categories", (), "int64", ((int(space.start), int(space.n)),))
        case spaces.MultiDiscrete():
            ranges = zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True)
            yield Input(path, "categories", space.shape, "int64", tuple(ranges))
        case spaces.Box() | spaces.MultiBinary():
            dtype = np.dtype(space.dtype).name
            kept = dtype if dtype in _COMPACT_DTYPES else "float32"
            kind: Any = "image" if images and is_image(space) else "values"
            yield Input(path, kind, space.shape, kept, (), dtype, _levels(space))
        case _:
            where = f" (at {'.'.join(map(str, path))})" if path else ""
            raise InputError(
                f"Observations of type {type(space).__name__}{where} are not supported. Leave them out with "
                "env.wrappers, such as FilterObservation."
            )


def _levels(space: spaces.Box | spaces.MultiBinary) -> tuple[int, int] | None:
    if isinstance(space, spaces.MultiBinary):
        return 0, 1
    return None if space.low.dtype.kind == "f" or not space.low.size else (int(space.low.min()), int(space.high.max()))


def actions_of(space: Space[Any], bins: int | None) -> tuple[Any, ...]:
    """Every action. A space with several dimensions gives each combination, the last dimension changing fastest."""
    choices: list[Any]
    match space:
        case spaces.Discrete():
            choices = [range(space.start, space.start + space.n)]
        case spaces.MultiDiscrete():
            choices = [range(start, start + n) for start, n in zip(space.start.flat, space.nvec.flat, strict=True)]
        case spaces.MultiBinary():
            choices = [(0, 1)] * math.prod(space.shape)
        case spaces.Box() if not space.is_bounded():
            raise InputError(f"Actions without bounds cannot be cut into bins, and this env's are {space}.")
        case spaces.Box() if bins:
            choices = np.linspace(space.low.ravel(), space.high.ravel(), bins, axis=1, dtype=space.dtype).tolist()
        case spaces.Box():
            raise InputError(f"This env's actions are continuous: {space}. Cut them up with env.action_bins=5, say.")
        case _:
            raise InputError(f"Actions of type {type(space).__name__} are not supported.")
    if math.prod(map(len, choices)) > MAX_ACTIONS:
        advice = " Lower env.action_bins." if bins else ""
        raise InputError(f"{space} makes for more than {MAX_ACTIONS:,} actions, which is the limit.{advice}")
    return tuple(choices[0] if isinstance(space, spaces.Discrete) else product(*choices))
