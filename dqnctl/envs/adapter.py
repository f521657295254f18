"""Gives an env as people write it, for Gymnasium or for the old Gym, the signatures that Gymnasium asks for."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium
import numpy as np

from dqnctl.core.signals import called_exit
from dqnctl.envs.randomness import reseed
from dqnctl.errors import RunError


def takes(function: Callable[..., Any], name: str, by_kwargs: bool = True) -> bool:
    """Whether it has a parameter of this name or, with `by_kwargs`, takes any."""
    parameters = inspect.signature(function).parameters
    return name in parameters or (by_kwargs and any(x.kind is x.VAR_KEYWORD for x in parameters.values()))


def number(value: Any) -> float | None:
    """The value of a number or flag in any form, such as an array or a tensor of one element."""
    while isinstance(value, list | tuple) and len(value) == 1:
        (value,) = value
    if not isinstance(value, str | bytes):
        with suppress(TypeError, ValueError, RuntimeError, OverflowError):
            return float(value.item() if hasattr(value, "item") else value)
    return None


def numbers_in(info: Mapping[Any, Any]) -> dict[str, float]:
    """Its numbers and flags. NaN and infinity count as missing."""
    found = (
        (name, number(value)) for name, value in info.items() if name not in ("action_mask", "TimeLimit.truncated")
    )
    return {str(name): value for name, value in found if value is not None and math.isfinite(value)}


@contextmanager
def refusing_exit() -> Iterator[None]:
    """An env must not end the program, least of all with status 0."""
    try:
        yield
    except SystemExit as request:
        raise called_exit(request) from request


class Adapter(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self._reset_takes = {name for name in ("seed", "options") if takes(env.reset, name)}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            reseed(self.np_random, seed)  # in case the env does not call `super().reset`
            if "seed" not in self._reset_takes and callable(old_seed := getattr(self.unwrapped, "seed", None)):
                old_seed(seed)
        given: dict[str, Any] = {"seed": seed, "options": options}
        outcome: Any = self.env.reset(**{name: given[name] for name in self._reset_takes})
        if outcome is None:
            raise RunError("The env's reset returned nothing. It must return (observation, info).")
        if isinstance(outcome, tuple | list) and len(outcome) == 2 and isinstance(outcome[1], Mapping | None):
            return outcome[0], outcome[1] or {}  # type: ignore[return-value]
        return outcome, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        outcome: Any = self.env.step(action)
        try:
            observation, reward, terminated, truncated, info = outcome
        except (TypeError, ValueError):
            observation, reward, terminated, truncated, info = _from_four_values(outcome)
        if type(reward) is not float:
            reward = float(reward) if isinstance(reward, int | np.floating) else _required(reward, "reward")
        if type(terminated) is not bool:
            terminated = _flag(terminated, "terminated")
        if type(truncated) is not bool:
            truncated = _flag(truncated, "truncated")
        return observation, reward, terminated, truncated, info if isinstance(info, dict) else {}


def _from_four_values(outcome: Any) -> tuple[Any, ...]:
    if not (isinstance(outcome, tuple | list) and len(outcome) == 4 and isinstance(outcome[3], Mapping | None)):
        raise RunError("The env's step must return (observation, reward, terminated, truncated, info).")
    observation, reward, done, info = outcome
    done = _flag(done, "done")
    truncated = done and bool(info and info.get("TimeLimit.truncated"))
    return observation, reward, done and not truncated, truncated, info


def _flag(value: Any, name: str) -> bool:
    return bool(value if value is None or isinstance(value, int | np.bool_) else _required(value, name))


def _required(value: Any, name: str) -> float:
    if (found := number(value)) is None:
        raise RunError(f"The env's step gave {value!r:.60} as `{name}`. It must be a single number or flag.")
    return found
