"""Small envs of the kind that users bring."""

import os

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Shop(gymnasium.Env):
    """Six days of ordering stock for a demand that is known in the morning. One order size is forbidden each day."""

    feature_names, action_names = ["demand", "stock"], ["none", "=one", "two"]
    action_space = Discrete(3)

    def __init__(self, unit=1, price=1.0, days=6):
        self.observation_space = Box(0, np.float32([3 * unit, 20]))
        self.unit, self.price, self.days = unit, price, days

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = self.stock = self.missed = 0
        return self.morning()

    def step(self, action):
        sold = min(self.demand, self.stock + action)
        self.day, self.stock, self.missed = self.day + 1, self.stock + action - sold, self.missed + self.demand - sold
        observation, info = self.morning()
        info |= {"missed": self.missed, "text": "no number"} | ({"sold,\n=out": True} if self.missed > 2 else {})
        return observation, self.price * (sold - 0.25 * action), self.day >= self.days, False, info

    def morning(self):
        self.demand = int(self.np_random.integers(3))
        mask = np.int8([1, 1, self.demand > 0])
        return np.float32([self.demand * self.unit, self.stock]), {"action_mask": mask}


def order_the_demand(observation):
    return observation[0]


class Unrepeatable(Shop):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(os.urandom(1)[0]), *rest


class Board(gymnasium.Env):
    """Is the coin above the player?"""

    observation_space, action_space = Box(0, 2, (4, 5), np.int8), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.board = np.zeros((4, 5), np.int8)
        self.player, self.coin = self.np_random.choice(20, 2, replace=False)
        self.board.flat[[self.player, self.coin]] = 1, 2
        return self.board, {}

    def step(self, action):
        return self.board, float(action == (self.coin // 5 < self.player // 5)), True, False, {}
