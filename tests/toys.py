"""Small envs whose true values are known."""

import os

import gymnasium
import numpy as np
from gymnasium import spaces


class OneState(gymnasium.Env):
    """Each action always pays its reward. An episode terminates after `ends_after` steps, or never."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, rewards=(1, 0), ends_after=None, start=0):
        self.rewards, self.ends_after = rewards, ends_after
        self.action_space = spaces.Discrete(len(rewards), start=start)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.observe(), self.info()

    def step(self, action):
        assert self.action_space.contains(action)
        self.age += 1
        reward = self.rewards[action - self.action_space.start]
        return self.observe(), reward, self.age == self.ends_after, False, self.info()

    def observe(self):
        return np.ones(1, np.float32)

    def info(self):
        return {}


class Masked(OneState):
    """Only the middle action, which pays the least, is legal."""

    def __init__(self):
        super().__init__(rewards=(5, 1, 5))

    def step(self, action):
        assert action == 1
        return super().step(action)

    def info(self):
        return {"action_mask": np.array([0, 1, 0], np.int8)}


class Faulty(OneState):
    def __init__(self, fault, at=5):
        super().__init__()
        self.fault, self.at = fault, at

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.age < self.at:
            return observation, reward, *rest
        if self.fault == "death":
            os._exit(1)
        if self.fault == "exception":
            raise ZeroDivisionError("in the env")
        return (observation, np.nan, *rest) if self.fault == "reward" else (observation * np.nan, reward, *rest)


class GlobalDice(OneState):
    """Draws from NumPy's global generator, as careless envs do."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, render_mode=None):
        super().__init__()

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, np.random.random(), *rest


class Corridor(gymnasium.Env):
    """Cells 0 to 2 from a random start. Stepping right of cell 2 pays 1 and terminates; left of cell 0 is a wall."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(3))
        return self.cell, {}

    def step(self, action):
        self.cell = max(0, self.cell + (1 if action else -1))
        return min(self.cell, 2), float(self.cell == 3), self.cell == 3, False, {}


class Cue(gymnasium.Env):
    """One step: the action that equals a hidden coin pays 1. The observation shows the coin in the form asked for."""

    action_space = spaces.Discrete(2)

    def __init__(self, form):
        self.form = form
        self.observation_space = {
            "channels_last": spaces.Box(0, 255, (40, 50, 3), np.uint8),
            "channels_first": spaces.Box(0, 255, (3, 40, 50), np.uint8),
            "dict": spaces.Dict(noise=spaces.Box(0, 1, (2,), np.float64), coin=spaces.Discrete(2, start=5)),
            "mixed": spaces.Tuple([spaces.Box(0, 255, (40, 50), np.uint8), spaces.MultiDiscrete([3, 2])]),
        }[form]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.coin = int(self.np_random.integers(2))
        return self.observe(), {}

    def step(self, action):
        return self.observe(), float(action == self.coin), True, False, {}

    def observe(self):
        image = np.zeros((40, 50, 3), np.uint8)
        image[5:30, 25 * self.coin : 25 * self.coin + 20] = (255, 200, 50)
        return {
            "channels_last": image,
            "channels_first": image.transpose(2, 0, 1),
            "dict": {"noise": self.np_random.random(2), "coin": 5 + self.coin},
            "mixed": (np.zeros((40, 50), np.uint8), np.array([2, self.coin])),
        }[self.form]


class Recollection(gymnasium.Env):
    """A coin shows in the first observation only. The action `delay` steps later pays 1 if it names the coin."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def __init__(self, delay=20):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.coin, self.age = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.coin - 1, 0]), {}

    def step(self, action):
        self.age += 1
        over = self.age > self.delay
        return np.float32([0, self.age == self.delay]), float(over and action == self.coin), over, False, {}


class Patch(gymnasium.Env):
    """One step. A square lies in one of nine places, and the action that tells whether it is hollow pays 1."""

    observation_space, action_space = spaces.Box(0, 255, (48, 48), np.uint8), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hollow, (top, left) = self.np_random.integers(2), self.np_random.choice([4, 19, 34], 2)
        self.image = np.zeros((48, 48), np.uint8)
        self.image[top : top + 10, left : left + 10] = 255
        self.image[top + 3 : top + 7, left + 3 : left + 7] = 0 if self.hollow else 255
        return self.image, {}

    def step(self, action):
        return self.image, float(action == self.hollow), True, False, {}


class Restless(OneState):
    """Its observations come from the system's entropy, so no episode can be played again."""

    def observe(self):
        return np.random.default_rng().random(1, np.float32)


for toy in (Patch, Recollection, Restless, OneState, Masked, Faulty, GlobalDice, Corridor, Cue):
    gymnasium.register(f"{toy.__name__}-v0", toy)
