"""Gymnasium envs that take orders, in this process or in a worker."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import gymnasium

from dqnctl.core.spaces import Spaces
from dqnctl.envs.streams import Origin


class Reset(NamedTuple):
    origin: Origin | None  # None goes on from where the env's generator is


Orders = dict[int, int | Reset]
"""An action index or a reset, by stream."""

Outcome = tuple[Origin | None, Any, float, bool, bool, Any]
"""The origin if it was a reset; then the observation, the reward, terminal, last and the mask."""


class Copies:
    """Steps its envs in turn. A vector env's batching would cost more than a quick env does."""

    def __init__(self, make: Callable[[], gymnasium.Env[Any, Any]], spaces: Spaces, streams: Iterable[int]) -> None:
        self._spaces, self._envs = spaces, {stream: make() for stream in streams}

    def send(self, orders: Orders) -> None:
        self._orders = orders

    def receive(self) -> dict[int, Outcome]:
        envs = self._envs
        return {stream: self._obey(envs[stream], order) for stream, order in self._orders.items() if stream in envs}

    def close(self) -> None:
        for env in self._envs.values():
            env.close()

    def _obey(self, env: gymnasium.Env[Any, Any], order: int | Reset) -> Outcome:
        if not isinstance(order, Reset):
            observation, reward, terminated, truncated, info = env.step(self._spaces.action(order))
            return None, observation, float(reward), bool(terminated), bool(terminated or truncated), self._mask(info)
        origin = order.origin
        if origin is None:
            origin = dict(env.np_random.bit_generator.state)
        elif isinstance(origin, dict):
            env.np_random.bit_generator.state = origin
        observation, info = env.reset(seed=origin if isinstance(origin, int) else None)
        return origin, observation, 0.0, False, False, self._mask(info)

    def _mask(self, info: dict[str, Any]) -> Any:
        return info.get("action_mask", True) if self._spaces.masked else True
