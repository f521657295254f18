"""Inventory with a lead time and lost sales, in euros."""

from math import comb

import gymnasium
import numpy as np

ORDERS = (0, 6, 12, 24)
SHELF = 60  # deliveries beyond it are written off
PRICE, UNIT_COST, DELIVERY_FEE, HOLDING_COST = 900.0, 550.0, 900.0, 45.0
CUSTOMERS, BUYING_PROBABILITY = 25, 0.4
DEMAND = [
    comb(CUSTOMERS, n) * BUYING_PROBABILITY**n * (1 - BUYING_PROBABILITY) ** (CUSTOMERS - n)
    for n in range(CUSTOMERS + 1)
]


class Inventory(gymnasium.Env):
    """Each day, order heat pumps, which go on sale three days later.

    It shows the stock, both orders under way, the list price, which is constant, and the weather, which is useless.
    """

    horizon = 200

    def __init__(self):
        self.action_space = gymnasium.spaces.Discrete(len(ORDERS))
        self.observation_space = gymnasium.spaces.Box(0, np.float32([SHELF, 24, 24, 2000, 1050]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.day = (int(self.np_random.integers(20, 45)), 0, 0), 0
        return self.observe(), {}

    def step(self, action):
        self.state, profit = self.trade(self.state, action, self.np_random.binomial(CUSTOMERS, BUYING_PROBABILITY))
        self.day += 1
        return self.observe(), profit, False, self.day == self.horizon, {}

    def observe(self):
        air_pressure = 980 + 60 * self.np_random.random()
        return np.array([*self.state, PRICE, air_pressure], np.float32)

    def trade(self, state, action, demand):
        stock, due_next, due_later = state
        sold, ordered = min(stock, demand), ORDERS[action]
        costs = UNIT_COST * ordered + DELIVERY_FEE * (ordered > 0) + HOLDING_COST * (stock - sold)
        return (min(SHELF, stock - sold + due_next), due_later, ordered), PRICE * sold - costs

    def outcomes(self, state, action):
        return [(probability, *self.trade(state, action, demand)) for demand, probability in enumerate(DEMAND)]

    def rule_of_thumb(self):
        """Reorder when the shelf holds less than two days of sales, and nothing is under way."""
        return 3 if self.state[0] < 20 and not any(self.state[1:]) else 0
