"""The same task in other units."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

OFFSET = 100.0  # in the env's own units, so that float32 keeps the same digits at every factor
UNITS = {
    "observations*1e-4": {"observations": 1e-4},
    "observations*1e4": {"observations": 1e4},
    "rewards*1e-6": {"rewards": 1e-6},
    "rewards*1e6": {"rewards": 1e6},
}


class OtherUnits(gymnasium.Wrapper):
    """Multiplies the rewards, or shifts and multiplies the floats in an observation. Whole numbers have no units."""

    def __init__(self, env, observations=None, rewards=1.0):
        super().__init__(env)
        self.observations, self.rewards = observations, rewards
        self.observation_space = self.converted_space(env.observation_space)

    def reset(self, *, seed=None, options=None):
        observation, info = self.env.reset(seed=seed, options=options)
        return self.converted(observation), info

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return self.converted(observation), float(reward) * self.rewards, *rest

    def converted(self, value):
        if isinstance(value, dict):
            return {name: self.converted(inner) for name, inner in value.items()}
        if self.observations and isinstance(value, np.ndarray) and value.dtype.kind == "f":
            return (value + OFFSET) * self.observations
        return value

    def converted_space(self, space):
        if isinstance(space, Dict):
            return Dict({name: self.converted_space(inner) for name, inner in space.items()})
        if isinstance(space, Box):
            return Box(self.converted(space.low), self.converted(space.high), dtype=space.dtype)
        return space
