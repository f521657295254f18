"""From Gymnasium's spaces to ours."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from dqnctl.config import schema
from dqnctl.core.spaces import ActionPart, Input
from dqnctl.errors import InputError

MAX_ACTIONS = 10_000
MIN_IMAGE_SIDE = 16  # smaller byte arrays are grids of codes more often than images

_COMPOSED = (spaces.Dict, spaces.Tuple, spaces.OneOf)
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


def inputs_of(space: Space[Any], images: bool) -> Iterator[Input]:
    """One for each entry of an observation that a network can take."""
    for path, entry in _entries(space):
        match entry:
            case spaces.Discrete():
                yield Input(path, "categories", (), "int64", ((int(entry.start), int(entry.n)),))
            case spaces.MultiDiscrete():
                ranges = zip(entry.start.ravel().tolist(), entry.nvec.ravel().tolist(), strict=True)
                yield Input(path, "categories", entry.shape, "int64", tuple(ranges))
            case spaces.Box() | spaces.MultiBinary():
                dtype = np.dtype(entry.dtype).name
                kept = dtype if dtype in _COMPACT_DTYPES else "float32"
                kind: Any = "image" if images and is_image(entry) else "values"
                yield Input(path, kind, entry.shape, kept, (), dtype, _levels(entry))


def unusable_entries(space: Space[Any]) -> Iterator[str]:
    """Describes those that `inputs_of` leaves out, such as text."""
    for path, entry in _entries(space):
        if not any(inputs_of(entry, images=False)):
            yield f"observation{''.join(f'[{key!r}]' for key in path)} ({type(entry).__name__})"


def _entries(space: Space[Any], path: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], Space[Any]]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in _children(space):
            yield from _entries(inner, (*path, key))
    else:
        yield path, space


def _children(space: Any) -> list[tuple[Any, Space[Any]]]:
    return list(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def _levels(space: spaces.Box | spaces.MultiBinary) -> tuple[int, int] | None:
    if isinstance(space, spaces.MultiBinary):
        return 0, 1
    return None if space.low.dtype.kind == "f" or not space.low.size else (int(space.low.min()), int(space.high.max()))


def action_fields(space: Space[Any], bins: int | None) -> dict[str, Any]:
    """The fields of `Spaces` that describe the actions."""
    actions = actions_of(space, bins)
    if not isinstance(space, _COMPOSED):
        return {"actions": actions, "action_dtype": np.dtype(space.dtype).name, "action_shape": space.shape or ()}
    table = np.array(actions)
    fields = {"action_dtype": table.dtype.name, "action_shape": table.shape[1:], "action_layout": _layout(space)}
    return {"actions": actions, **fields}


def has_box_actions(space: Space[Any]) -> bool:
    if isinstance(space, _COMPOSED):
        return any(has_box_actions(inner) for _, inner in _children(space))
    return isinstance(space, spaces.Box)


def actions_of(space: Space[Any], bins: int | None) -> tuple[Any, ...]:
    """Every action. A space with several dimensions gives each combination, the last dimension changing fastest."""
    actions = _flat_actions(space, bins)
    if isinstance(space, spaces.Discrete):
        return tuple(action for (action,) in actions)
    width = max(map(len, actions))  # the choices of a OneOf may differ in length
    return tuple(action + (0,) * (width - len(action)) for action in actions)


def action_dimensions(space: Space[Any]) -> list[int]:
    """How many values each dimension has, if the actions are every combination of whole numbers."""
    entries = [entry for _, entry in _entries(space)]
    if not all(isinstance(x, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary) for x in entries):
        return []
    return [len(values) for entry in entries for values in _values_by_dimension(entry, None)]


def _flat_actions(space: Space[Any], bins: int | None) -> list[tuple[Any, ...]]:
    if not isinstance(space, _COMPOSED):
        choices = _values_by_dimension(space, bins)
        _refuse_too_many(math.prod(map(len, choices)), space, bins)
        return list(product(*choices))
    parts = [_flat_actions(inner, bins) for _, inner in _children(space)]
    if isinstance(space, spaces.OneOf):
        _refuse_too_many(sum(map(len, parts)), space, bins)
        return [(index, *action) for index, actions in enumerate(parts) for action in actions]
    _refuse_too_many(math.prod(map(len, parts)), space, bins)
    return [sum(combination, ()) for combination in product(*parts)]


def _values_by_dimension(space: Space[Any], bins: int | None) -> list[Any]:
    match space:
        case spaces.Discrete():
            return [range(space.start, space.start + space.n)]
        case spaces.MultiDiscrete():
            return [range(start, start + n) for start, n in zip(space.start.flat, space.nvec.flat, strict=True)]
        case spaces.MultiBinary():
            return [(0, 1)] * math.prod(space.shape)
        case spaces.Box() if not space.is_bounded():
            raise InputError(f"Actions without bounds cannot be cut into bins, and this env's are {space}.")
        case spaces.Box() if bins:
            return np.linspace(space.low.ravel(), space.high.ravel(), bins, axis=1, dtype=space.dtype).tolist()
        case spaces.Box() if space.low.dtype.kind != "f":
            return [range(int(low), int(high) + 1) for low, high in zip(space.low.flat, space.high.flat, strict=True)]
        case spaces.Box():
            raise InputError(f"This env's actions are continuous: {space}. Cut them up with env.action_bins=5, say.")
    raise InputError(f"Actions of type {type(space).__name__} are not supported.")


def _refuse_too_many(count: int, space: Space[Any], bins: int | None) -> None:
    if count > MAX_ACTIONS:
        advice = " Lower env.action_bins." if bins else ""
        raise InputError(f"{space} makes for more than {MAX_ACTIONS:,} actions, which is the limit.{advice}")


def _layout(space: Space[Any], key: str | int = 0) -> ActionPart:
    if isinstance(space, _COMPOSED):
        kind: Any = (
            "dict" if isinstance(space, spaces.Dict) else "tuple" if isinstance(space, spaces.Tuple) else "one_of"
        )
        return ActionPart(kind, key, parts=tuple(_layout(inner, name) for name, inner in _children(space)))
    if isinstance(space, spaces.Discrete):
        return ActionPart("number", key)
    return ActionPart("array", key, np.dtype(space.dtype).name, space.shape or ())
