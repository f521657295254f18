"""A battery that buys and sells electricity at the hourly prices in prices.csv. An episode is one day."""

from pathlib import Path

import gymnasium
import numpy as np

PRICES = np.loadtxt(Path(__file__).with_name("prices.csv"), delimiter=",", skiprows=1, usecols=2).reshape(-1, 24)
DAYS = {"train": PRICES[:60], "test": PRICES[60:]}
CAPACITY, EFFICIENCY = 3, 0.9  # in MWh; it moves 1 MWh in an hour
HOLD, BUY, SELL = range(3)


class Battery(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,))
    action_space = gymnasium.spaces.Discrete(3)
    feature_names = ["hour", "price", "charge"]
    action_names = ["hold", "buy", "sell"]

    def __init__(self, split="train"):
        self.days = DAYS[split]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.prices = self.np_random.choice(self.days)
        self.hour = self.charge = self.sold = 0
        return self.observe(), {}

    def step(self, action):
        price, reward = self.prices[self.hour], 0.0
        if action == BUY and self.charge < CAPACITY:
            self.charge, reward = self.charge + 1, -price
        elif action == SELL and self.charge > 0:
            self.charge, self.sold, reward = self.charge - 1, self.sold + 1, EFFICIENCY * price
        self.hour += 1
        return self.observe(), reward, self.hour == 24, False, {"mwh_sold": self.sold}

    def observe(self):
        return np.float32([self.hour, self.prices[self.hour % 24], self.charge])


def rule_of_thumb(observation):
    """Buys at night and sells in the evening."""
    hour, _, _ = observation
    return BUY if hour < 3 else SELL if 18 <= hour < 21 else HOLD
