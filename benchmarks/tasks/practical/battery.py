"""Energy storage with a clock and random prices, in kWh and euros."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box

# Euros per MWh, by the hour of the day.
USUAL_PRICES = (70, 64, 60, 58, 60, 68, 88, 108, 112, 98, 82, 70, 62, 58, 62, 74, 92, 116, 130, 124, 106, 92, 82, 76)
SWING, MAX_SWINGS = 35.0, 3  # the market lies a whole number of swings from the usual price
CAPACITY, POWER, EFFICIENCY = 2000, 500, 0.88
WINDOW = 6


def price(hour, swings):
    return USUAL_PRICES[hour % 24] + SWING * swings


def chance_of_rise(swings):
    return 0.5 - 0.5 * swings / MAX_SWINGS


class Battery(gymnasium.Env):
    """Each hour for two days, idle, buy or sell. What is left in the end is worth nothing.

    `market` is a window on the last hours, the newest last: each row has the price, and its distance from the usual.
    """

    horizon = 48

    def __init__(self):
        self.action_space = gymnasium.spaces.Discrete(3)
        self.observation_space = gymnasium.spaces.Dict(
            hours_left=Box(0, self.horizon), charge=Box(0, CAPACITY), market=Box(-500, 500, (WINDOW, 2))
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        swings = int(self.np_random.integers(-2, 3))
        self.state = 0, 0, swings
        self.market = [(price(hour, swings), SWING * swings) for hour in range(1 - WINDOW, 1)]
        return self.observe(), {}

    def step(self, action):
        rises = self.np_random.random() < chance_of_rise(self.state[2])
        self.state, income = self.trade(self.state, action, rises)
        hour, _, swings = self.state
        self.market = [*self.market[1:], (price(hour, swings), SWING * swings)]
        return self.observe(), income, hour == self.horizon, False, {}

    def observe(self):
        hour, charge, _ = self.state
        values = {"hours_left": [self.horizon - hour], "charge": [charge], "market": self.market}
        return {name: np.array(value, np.float32) for name, value in values.items()}

    def trade(self, state, action, rises):
        hour, charge, swings = state
        stored = (0, min(POWER, CAPACITY - charge), -min(POWER, charge))[action]
        bought = stored if stored > 0 else stored * EFFICIENCY
        return (hour + 1, charge + stored, swings + (1 if rises else -1)), -bought * price(hour, swings) / 1000

    def outcomes(self, state, action):
        rise = chance_of_rise(state[2])
        for rises, probability in (True, rise), (False, 1 - rise):
            if probability:
                successor, income = self.trade(state, action, rises)
                yield probability, successor if successor[0] < self.horizon else None, income

    def rule_of_thumb(self):
        """Read only the clock: buy in the usual troughs, and sell at the usual peaks."""
        hour = self.state[0] % 24
        return 1 if hour in (1, 2, 3, 4, 11, 12, 13, 14) else 2 if hour in (6, 7, 8, 9, 17, 18, 19, 20) else 0
