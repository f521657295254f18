"""Gymnasium envs that take orders, in this process or in a worker."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import gymnasium

from dqnctl.core.spaces import Spaces
from dqnctl.envs.masks import mask_reader
from dqnctl.envs.normalizers import Normalizers, NormalizerStats, layers
from dqnctl.envs.vector import ResetState
from dqnctl.envs.wrappers import RawRewards


class Reset(NamedTuple):
    reset_state: ResetState | None  # None goes on from where the env's generator is


Orders = dict[int, int | Reset]
"""An action index or a reset, by stream."""


class Outcome(NamedTuple):
    reset_state: ResetState | None  # if it was a reset
    observation: Any
    mask: Any
    statistics: NormalizerStats
    reward: float = 0.0
    points: float = 0.0  # the reward before any wrapper
    terminal: bool = False
    last: bool = False


class ManagedEnv:
    def __init__(self, env: gymnasium.Env[Any, Any], spaces: Spaces) -> None:
        self.env, self._spaces, self._normalizers = env, spaces, Normalizers(env) or None
        self._mask = mask_reader(env, len(spaces.actions)) if spaces.masked else lambda *_: True
        self._raw_rewards = next((layer for layer in layers(env) if isinstance(layer, RawRewards)), None)

    def step(self, action: int) -> Outcome:
        observation, reward, terminated, truncated, info = self.env.step(self._spaces.action(action))
        reward, last = float(reward), bool(terminated or truncated)
        points = self._raw_rewards.take() if self._raw_rewards else reward
        mask = self._mask(observation, info)
        return Outcome(None, observation, mask, self._statistics(), reward, points, bool(terminated), last)

    def reset(self, reset_state: ResetState | None) -> Outcome:
        """An origin that is not a plain seed has a `seed` or a `generator`, and perhaps `statistics`."""
        if reset_state is None:
            reset_state = {"generator": self.env.np_random.bit_generator.state}
        elif isinstance(reset_state, int):
            reset_state = {"seed": reset_state}
        elif "generator" in reset_state:
            self.env.np_random.bit_generator.state = reset_state["generator"]
        if self._normalizers:
            self._normalizers.write(reset_state.get("statistics", []))
            reset_state = reset_state | {"statistics": self._statistics()}
        observation, info = self.env.reset(seed=reset_state.get("seed"))
        return Outcome(reset_state, observation, self._mask(observation, info), self._statistics())

    def _statistics(self) -> NormalizerStats:
        return self._normalizers.read() if self._normalizers else []


class SyncEnvs:
    """Steps its envs in turn. A vector env's batching would cost more than a quick env does."""

    def __init__(self, make: Callable[[], gymnasium.Env[Any, Any]], spaces: Spaces, streams: Iterable[int]) -> None:
        self._envs = {stream: ManagedEnv(make(), spaces) for stream in streams}

    def send(self, orders: Orders) -> None:
        self._orders = orders

    def receive(self) -> dict[int, Outcome]:
        return {
            stream: env.reset(order.reset_state) if isinstance(order, Reset) else env.step(order)
            for stream, order in self._orders.items()
            if (env := self._envs.get(stream))
        }

    def close(self) -> None:
        for env in self._envs.values():
            env.env.close()
