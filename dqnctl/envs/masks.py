"""Finds an env's action mask, in whichever of the usual places it is."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import gymnasium
import numpy as np

from dqnctl.envs.spaces import action_dimensions
from dqnctl.errors import RunError

KEY = "action_mask"

MaskReader = Callable[[Any, dict[str, Any]], Any]
"""From an observation and its info to one entry for each action, or to True if there is no mask."""


def has_mask(env: gymnasium.Env[Any, Any], observation: Any, info: dict[str, Any]) -> bool:
    return KEY in info or _holds_mask(observation) or env.has_wrapper_attr("action_masks")


def mask_reader(env: gymnasium.Env[Any, Any], actions: int) -> MaskReader:
    method = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
    space = env.action_space
    sizes = [] if isinstance(space, gymnasium.spaces.Discrete) else action_dimensions(space)

    def read(observation: Any, info: dict[str, Any]) -> Any:
        given = info.get(KEY, observation[KEY] if _holds_mask(observation) else None)
        by_method = given is None and method is not None
        if by_method and method:
            given = method()
        if given is None:
            return True
        nested = bool(sizes) and (
            isinstance(given, Mapping) or (not np.isscalar(given[0]) and len(given) == len(sizes))
        )
        mask = _flattened(given, space) if sizes else np.ravel(given)
        # Where both lengths are equal, `action_masks()` is by dimension, as sb3-contrib has it.
        if sizes and len(mask) == sum(sizes) and (by_method or nested or len(mask) != actions):
            return reduce(np.logical_and.outer, np.split(mask, np.cumsum(sizes)[:-1])).ravel()
        if len(mask) != actions:
            raise RunError(f"The env's action mask has {len(mask)} entries, and there are {actions} actions.")
        return mask

    return read


def _holds_mask(observation: Any) -> bool:
    return isinstance(observation, Mapping) and KEY in observation


def _flattened(given: Any, space: Any) -> np.ndarray:
    """A mask may be nested as its space is, which is how Gymnasium's `sample` takes it."""
    if isinstance(given, Mapping):
        return np.concatenate([_flattened(given[key], inner) for key, inner in space.items()])
    if not isinstance(given, tuple | list) or np.isscalar(given[0]):
        return np.ravel(given)
    inner = space.spaces if isinstance(space, gymnasium.spaces.Tuple) else [None] * len(given)
    return np.concatenate([*map(_flattened, given, inner)])
