"""CartPole for agents with a memory."""

from typing import Any

from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.spaces import Box


class CartPoleNoVelocity(CartPoleEnv):
    """Shows the cart's position and the pole's angle, but not how fast they change."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode=render_mode)
        assert isinstance(self.observation_space, Box)
        self.observation_space = Box(self.observation_space.low[::2], self.observation_space.high[::2])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        return observation[::2], info

    def step(self, action: Any) -> tuple[Any, ...]:
        observation, *outcome = super().step(action)
        return observation[::2], *outcome
