"""Gymnasium envs that take orders, in this process or in a worker."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import gymnasium

from dqnctl.core.spaces import Spaces
from dqnctl.envs.masks import mask_reader
from dqnctl.envs.normalizers import Normalizers, Statistics, layers
from dqnctl.envs.streams import Origin
from dqnctl.envs.wrappers import OwnRewards


class Reset(NamedTuple):
    origin: Origin | None  # None goes on from where the env's generator is


Orders = dict[int, int | Reset]
"""An action index or a reset, by stream."""


class Outcome(NamedTuple):
    origin: Origin | None  # if it was a reset
    observation: Any
    mask: Any
    statistics: Statistics
    reward: float = 0.0
    points: float = 0.0  # the reward before any wrapper
    terminal: bool = False
    last: bool = False


class Copy:
    def __init__(self, env: gymnasium.Env[Any, Any], spaces: Spaces) -> None:
        self.env, self._spaces, self._normalizers = env, spaces, Normalizers(env) or None
        self._mask = mask_reader(env, len(spaces.actions)) if spaces.masked else lambda *_: True
        self._own_rewards = next((layer for layer in layers(env) if isinstance(layer, OwnRewards)), None)

    def step(self, action: int) -> Outcome:
        observation, reward, terminated, truncated, info = self.env.step(self._spaces.action(action))
        reward, last = float(reward), bool(terminated or truncated)
        points = self._own_rewards.take() if self._own_rewards else reward
        mask = self._mask(observation, info)
        return Outcome(None, observation, mask, self._statistics(), reward, points, bool(terminated), last)

    def reset(self, origin: Origin | None) -> Outcome:
        """An origin that is not a plain seed has a `seed` or a `generator`, and perhaps `statistics`."""
        if origin is None:
            origin = {"generator": self.env.np_random.bit_generator.state}
        elif isinstance(origin, int):
            origin = {"seed": origin}
        elif "generator" in origin:
            self.env.np_random.bit_generator.state = origin["generator"]
        if self._normalizers:
            self._normalizers.write(origin.get("statistics", []))
            origin = origin | {"statistics": self._statistics()}
        observation, info = self.env.reset(seed=origin.get("seed"))
        return Outcome(origin, observation, self._mask(observation, info), self._statistics())

    def _statistics(self) -> Statistics:
        return self._normalizers.read() if self._normalizers else []


class Copies:
    """Steps its envs in turn. A vector env's batching would cost more than a quick env does."""

    def __init__(self, make: Callable[[], gymnasium.Env[Any, Any]], spaces: Spaces, streams: Iterable[int]) -> None:
        self._copies = {stream: Copy(make(), spaces) for stream in streams}

    def send(self, orders: Orders) -> None:
        self._orders = orders

    def receive(self) -> dict[int, Outcome]:
        return {
            stream: copy.reset(order.origin) if isinstance(order, Reset) else copy.step(order)
            for stream, order in self._orders.items()
            if (copy := self._copies.get(stream))
        }

    def close(self) -> None:
        for copy in self._copies.values():
            copy.env.close()
