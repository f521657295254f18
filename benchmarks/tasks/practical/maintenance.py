"""Maintenance of three machines by one crew, in euros."""

from itertools import product
from math import prod

import gymnasium
import numpy as np
from gymnasium.spaces import Box

BROKEN = 5  # the last level of wear
WEAR_PROBABILITIES = (0.15, 0.25, 0.35)  # of one more level in a day, for each machine
OUTPUTS = (5200.0, 3400.0, 1800.0)  # of a day, when new
YIELDS = (1.0, 0.98, 0.95, 0.9, 0.8, 0.0)  # by wear
SERVICE_COST, REPAIR_COST = 2500.0, 14_000.0


class Maintenance(gymnasium.Env):
    """Each day, leave all machines running, or stop one for the day to make it as good as new.

    Vibration tells each machine's wear. The voltage is constant, and the hall's temperature is useless.
    `info["action_mask"]` forbids work on a new machine.
    """

    horizon = 365

    def __init__(self):
        self.action_space = gymnasium.spaces.Discrete(1 + len(OUTPUTS))
        self.observation_space = gymnasium.spaces.Dict(vibration=Box(0, 20, (len(OUTPUTS),)), hall=Box(0, 500, (2,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.day = tuple(self.np_random.integers(BROKEN, size=len(OUTPUTS)).tolist()), 0
        return self.observe(), self.info()

    def step(self, action):
        wears = [self.np_random.random() < probability for probability in WEAR_PROBABILITIES]
        self.state, profit = self.produce(self.state, action, wears)
        self.day += 1
        return self.observe(), profit, False, self.day == self.horizon, self.info()

    def observe(self):
        return {
            "vibration": np.array([1.8 + 2.3 * wear for wear in self.state], np.float32),  # mm/s
            "hall": np.array([400, 15 + 12 * self.np_random.random()], np.float32),
        }

    def info(self):
        return {"action_mask": np.array([True, *self.state], bool)}

    def produce(self, state, action, wears):
        after, profit = [], 0.0
        for machine, wear in enumerate(state):
            if action == machine + 1:
                profit -= REPAIR_COST if wear == BROKEN else SERVICE_COST
                after.append(0)
            else:
                profit += OUTPUTS[machine] * YIELDS[wear]
                after.append(min(BROKEN, wear + wears[machine]))
        return tuple(after), profit

    def outcomes(self, state, action):
        if action == 0 or state[action - 1]:
            for wears in product((False, True), repeat=len(state)):
                probability = prod(p if worn else 1 - p for p, worn in zip(WEAR_PROBABILITIES, wears, strict=True))
                yield probability, *self.produce(state, action, wears)

    def rule_of_thumb(self):
        """Repair what has broken."""
        return self.state.index(BROKEN) + 1 if BROKEN in self.state else 0
