"""What an env's features and actions are called."""

import math
from collections.abc import Iterable, Mapping
from enum import EnumMeta
from typing import Any

import gymnasium
import numpy as np

from dqnctl.core.spaces import Input, Spaces

# Gymnasium's own envs do not tell, so these go by the name of the env's class.
ACTIONS = {
    "CartPoleEnv": "left, right",
    "MountainCarEnv": "left, coast, right",
    "LunarLander": "idle, left, main, right",
    "FrozenLakeEnv": "left, down, right, up",
    "CliffWalkingEnv": "up, right, down, left",
    "TaxiEnv": "south, north, east, west, pickup, dropoff",
    "BlackjackEnv": "stick, hit",
}
FEATURES = {
    "CartPoleEnv": "cart position, cart velocity, pole angle, pole velocity",
    "CartPoleNoVelocity": "cart position, pole angle",
    "MountainCarEnv": "position, velocity",
    "Continuous_MountainCarEnv": "position, velocity",
    "AcrobotEnv": "cos angle 1, sin angle 1, cos angle 2, sin angle 2, velocity 1, velocity 2",
    "PendulumEnv": "cos angle, sin angle, angular velocity",
    "LunarLander": "x, y, x velocity, y velocity, angle, angular velocity, left leg, right leg",
    "BlackjackEnv": "player sum, dealer card, usable ace",
}


def action_names(env: gymnasium.Env[Any, Any], spaces: Spaces) -> list[str]:
    meanings = _attribute(env, "get_action_meanings")
    members = list(found.__members__) if isinstance(found := _attribute(env, "actions"), EnumMeta) else None
    for given in (_declared(env, "action_names"), meanings, members, *_known(env, ACTIONS)):
        names = [given.get(action) for action in spaces.actions] if isinstance(given, Mapping) else given
        if names := _fitting(names, len(spaces.actions)):
            return names
    return [", ".join(f"{number:.3g}" for number in np.ravel(action)) for action in spaces.actions]


def given_feature_names(env: gymnasium.Env[Any, Any], spaces: Spaces) -> list[str] | None:
    """From a list for the whole observation, or from a list for each key of a Dict."""
    for given in (_declared(env, "feature_names"), *_known(env, FEATURES)):
        if isinstance(given, Mapping):
            by_input = (_fitting(given.get(_key(x)), math.prod(x.shape)) or _numbered(x) for x in spaces.inputs)
            return [name for names in by_input for name in names]
        if names := _fitting(given, sum(math.prod(part.shape) for part in spaces.inputs)):
            return names
    return None


def default_feature_names(spaces: Spaces) -> list[str]:
    return [name for part in spaces.inputs for name in _numbered(part)]


def _key(part: Input) -> str:
    return ".".join(map(str, part.path)) or "obs"


def _numbered(part: Input) -> list[str]:
    size = math.prod(part.shape)
    is_alone = not part.shape or (size == 1 and part.path)
    return [_key(part)] if is_alone else [f"{_key(part)}[{index}]" for index in range(size)]


def _attribute(env: gymnasium.Env[Any, Any], name: str) -> Any:
    found = env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    return found() if name != "actions" and callable(found) else found


def _declared(env: gymnasium.Env[Any, Any], name: str) -> Any:
    return env.metadata.get(name) if (found := _attribute(env, name)) is None else found


def _known(env: gymnasium.Env[Any, Any], table: dict[str, str]) -> list[list[str]]:
    classes = (kind for kind in type(env.unwrapped).__mro__ if kind.__module__.startswith(("gymnasium.", "dqnctl.")))
    return [table[kind.__name__].split(", ") for kind in classes if kind.__name__ in table]


def _fitting(given: Any, count: int) -> list[str] | None:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
    return [*map(str, names)] if len(names) == count and None not in names else None
