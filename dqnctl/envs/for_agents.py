"""The env as an agent's caller sees it: in its original units, and with its mask in one place.

The agent and its ONNX graph both do the scaling themselves, so that they take the same observations.
"""

import math
from dataclasses import dataclass
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, RescaleObservation

from dqnctl.core.spaces import Spaces
from dqnctl.envs.masks import KEY, mask_reader
from dqnctl.envs.normalizers import layers

Env = gymnasium.Env[Any, Any]
Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


@dataclass(frozen=True)
class Scaling:
    scaler: Any = None  # the wrapper that scales observations, if it is the last to change them
    reward_unit: float = 1.0  # what NormalizeReward divides by
    has_inner_normalizer: bool = False  # a NormalizeObservation that another wrapper builds on, which stays in the env

    def scale(self, observation: np.ndarray) -> np.ndarray:
        return self.scaler.observation(observation) if self.scaler else observation

    def unscale(self, observations: np.ndarray) -> np.ndarray:
        if not self.scaler:
            return observations
        offset, factor = self.offset_and_factor()
        return (observations / factor + offset).astype(observations.dtype)

    def offset_and_factor(self) -> tuple[np.ndarray, ...]:
        """With which `scale` is (x - offset) * factor. Empty if it changes nothing."""
        if isinstance(self.scaler, NormalizeObservation):
            return self.scaler.obs_rms.mean, (self.scaler.obs_rms.var + self.scaler.epsilon) ** -0.5
        if not self.scaler:
            return ()
        space = self.scaler.env.observation_space
        return (space.low + space.high) / 2, 2 / (space.high - space.low)


def scaling_of(env: Env, scale_observations: bool) -> Scaling:
    """Of an env whose normalising wrappers are frozen, and which is not used afterwards."""
    wrappers = list(layers(env))
    unit = math.prod(math.sqrt(x.return_rms.var + x.epsilon) for x in wrappers if isinstance(x, NormalizeReward))
    kinds = (NormalizeObservation, RescaleObservation) if scale_observations else NormalizeObservation
    found = [wrapper for wrapper in wrappers if isinstance(wrapper, kinds)]
    scaler = found.pop(0) if found and _is_last_change(env, found[0]) else None
    return Scaling(scaler, unit, any(isinstance(wrapper, NormalizeObservation) for wrapper in found))


def plain_env(env: Env, spaces: Spaces, scaling: Scaling) -> Env:
    if scaling.scaler or scaling.reward_unit != 1:
        env = Unscaled(env, scaling)
    return MaskInInfo(env, len(spaces.actions)) if spaces.masked else env


class Unscaled(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Gives the observations that went into the scaler. The wrappers in between see what they saw in training."""

    def __init__(self, env: Env, scaling: Scaling) -> None:
        super().__init__(env)
        self._reward_unit, self._recorder = scaling.reward_unit, None
        if scaling.scaler:
            scaler = next(wrapper for wrapper in layers(env) if type(wrapper) is type(scaling.scaler))
            self._recorder = scaler.env = _Recorder(scaler.env)
            self.observation_space = self._recorder.observation_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._unscaled(observation), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._unscaled(observation), float(reward) * self._reward_unit, terminated, truncated, info

    def _unscaled(self, observation: Any) -> Any:
        return self._recorder.latest if self._recorder else observation


class MaskInInfo(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Puts the mask into `info`, with one entry for each of the agent's actions, wherever the env gives it."""

    def __init__(self, env: Env, actions: int) -> None:
        super().__init__(env)
        self._read, self._actions = mask_reader(env, actions), actions

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._with_mask(observation, info)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, self._with_mask(observation, info)

    def _with_mask(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        legal = np.full(self._actions, self._read(observation, info), bool)
        return info | {KEY: legal.astype(np.int8)}  # the dtype that a space's `sample` takes


class _Recorder(gymnasium.ObservationWrapper[Any, Any, Any]):
    latest: Any = None

    def observation(self, observation: Any) -> Any:
        self.latest = observation
        return observation


def _is_last_change(env: Env, wrapper: gymnasium.Wrapper[Any, Any, Any, Any]) -> bool:
    """Any kind of wrapper may change observations, so this tries whether the very same array comes out."""
    if wrapper is env:
        return True
    above = next(layer for layer in layers(env) if layer.env is wrapper)
    above.env = recorder = _Recorder(wrapper)
    return env.reset(seed=0)[0] is recorder.latest
