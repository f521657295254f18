"""Envs with the habits that people's own have. In each, the action that equals the lamp pays 1."""

import random
from collections import deque

import gymnasium
import numpy as np
from gymnasium import spaces

MODULE_GENERATOR = np.random.default_rng()


class Lamp(gymnasium.Env):
    """The tidy one. An episode has `length` steps, and the lamp is drawn anew for each."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}
    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
    length, steps_taken = 6, 0

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.begin(), {}

    def step(self, action):
        reward, self.lamp, self.age = float(action == self.lamp), self.draw(), self.age + 1
        Lamp.steps_taken += 1
        return self.show(), reward, self.age == self.length, False, {}

    def begin(self):
        self.lamp, self.age = self.draw(), 0
        return self.show()

    def draw(self):
        return int(self.np_random.integers(2))

    def show(self):
        return np.float32([self.lamp])

    def render(self):
        return np.full((12, 16, 3), 100 + 100 * self.lamp, np.uint8) if self.render_mode == "rgb_array" else None


class OldGym(Lamp):
    metadata = {"render.modes": ["human", "rgb_array"]}

    def __init__(self):
        self.seed()

    def seed(self, seed=None):
        self.np_random = np.random.RandomState(seed)

    def draw(self):
        return self.np_random.randint(2)

    def reset(self):
        return self.begin()

    def step(self, action):
        observation, reward, done, *_ = super().step(action)
        return observation, reward, done, {"TimeLimit.truncated": bool(self.lamp)}

    def render(self, mode="human"):
        assert mode == "rgb_array"
        return np.full((12, 16, 3), 100 + 100 * self.lamp, np.uint8)


class NoOptions(Lamp):
    def reset(self, seed=None):
        return super().reset(seed=seed)


class NoSuper(Lamp):
    def reset(self, *, seed=None, options=None):
        return self.begin(), None


class NoRenderMode(Lamp):
    def __init__(self):
        pass


class PythonRandom(Lamp):
    def draw(self):
        return random.randrange(2)


class NumpyRandom(Lamp):
    def draw(self):
        return int(np.random.normal() > 0)


class SamplesASpace(Lamp):
    def draw(self):
        return self.action_space.sample()


class ModuleGenerator(Lamp):
    def draw(self):
        return MODULE_GENERATOR.integers(2)


class UnseededAttribute(Lamp):
    def __init__(self, render_mode=None):
        self.generator = random.Random()

    def draw(self):
        return self.generator.randrange(2)


class SeedsWithNone(Lamp):
    def reset(self, *, seed=None, options=None):
        self.generator = np.random.default_rng(seed)
        return self.begin(), {}

    def draw(self):
        return self.generator.integers(2)


class Endless(Lamp):
    length = None


class Saved(Endless):
    def begin(self):
        self.recent = deque(maxlen=3)
        return super().begin()

    def show(self):
        self.recent.append(np.float32(self.lamp))
        return np.float32([np.mean(self.recent)])

    def state_dict(self):
        return {"now": (self.lamp, self.age), "recent": self.recent}

    def load_state_dict(self, state):
        (self.lamp, self.age), self.recent = state["now"], state["recent"]


class SavedWithGlobals(Saved, PythonRandom):
    pass


class Exits(Lamp):
    def step(self, action):
        raise SystemExit(0)


def make_env(length=4):
    return gymnasium.wrappers.TimeLimit(Endless(), length)
