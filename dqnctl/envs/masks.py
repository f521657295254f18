"""Finds an env's action mask, in whichever of the usual places it is."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import MultiBinary, MultiDiscrete

from dqnctl.errors import RunError

KEY = "action_mask"

MaskReader = Callable[[Any, dict[str, Any]], Any]
"""From an observation and its info to one entry for each action, or to True if there is no mask."""


def has_mask(env: gymnasium.Env[Any, Any], observation: Any, info: dict[str, Any]) -> bool:
    return KEY in info or _holds_mask(observation) or env.has_wrapper_attr("action_masks")


def mask_reader(env: gymnasium.Env[Any, Any], actions: int) -> MaskReader:
    method = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
    sizes = _dimensions(env.action_space)

    def read(observation: Any, info: dict[str, Any]) -> Any:
        given = info.get(KEY, observation[KEY] if _holds_mask(observation) else None)
        by_method = given is None and method is not None
        if by_method and method:
            given = method()
        if given is None:
            return True
        nested = bool(sizes) and np.ndim(given[0]) > 0 and len(given) == len(sizes)
        mask = np.concatenate(given) if nested and not isinstance(given, np.ndarray) else np.ravel(given)
        # Where both lengths are equal, `action_masks()` is by dimension, as sb3-contrib has it.
        if sizes and len(mask) == sum(sizes) and (by_method or nested or len(mask) != actions):
            return reduce(np.logical_and.outer, np.split(mask, np.cumsum(sizes)[:-1])).ravel()
        if len(mask) != actions:
            raise RunError(f"The env's action mask has {len(mask)} entries, and there are {actions} actions.")
        return mask

    return read


def _holds_mask(observation: Any) -> bool:
    return isinstance(observation, Mapping) and KEY in observation


def _dimensions(space: gymnasium.Space[Any]) -> list[int]:
    if isinstance(space, MultiDiscrete):
        return space.nvec.ravel().tolist()
    return [2] * int(np.prod(space.shape)) if isinstance(space, MultiBinary) else []
