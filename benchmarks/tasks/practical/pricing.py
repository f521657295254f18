"""Pricing a stock of seats before a deadline, with revenue in millions of euros."""

from math import exp

import gymnasium
import numpy as np

FARES = (60, 90, 130, 180, 240, 320)
SEATS = 20
BUDGETS = (80, 140, 220)  # what a typical enquirer would pay, by the kind of customer, at the first day's level


def buying_chance(days_left, budget, fare):
    """Customers pay more as departure nears."""
    worth = budget * (1.5 - 0.5 * days_left / Pricing.horizon)
    return 1 / (1 + exp(7 * (fare / worth - 1)))


class Pricing(gymnasium.Env):
    """Each day, quote a fare to one enquirer. It shows the days and the seats left, and their kind's usual budget."""

    horizon = 30

    def __init__(self):
        self.action_space = gymnasium.spaces.Discrete(len(FARES))
        self.observation_space = gymnasium.spaces.Box(0, np.float32([self.horizon, SEATS, max(BUDGETS)]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.horizon, int(self.np_random.integers(5, SEATS + 1)), self.next_budget()
        return np.array(self.state, np.float32), {}

    def step(self, action):
        days_left, _, budget = self.state
        buys = self.np_random.random() < buying_chance(days_left, budget, FARES[action])
        self.state, revenue = self.sell(self.state, action, buys, self.next_budget())
        return np.array(self.state, np.float32), revenue, not all(self.state), False, {}

    def next_budget(self):
        return BUDGETS[int(self.np_random.random() * len(BUDGETS))]

    def sell(self, state, action, buys, next_budget):
        days_left, seats, _ = state
        return (days_left - 1, seats - buys, next_budget), buys * FARES[action] / 1e6

    def outcomes(self, state, action):
        buying = buying_chance(state[0], state[2], FARES[action])
        for buys, probability in (True, buying), (False, 1 - buying):
            for budget in BUDGETS:
                successor, revenue = self.sell(state, action, buys, budget)
                yield probability / len(BUDGETS), successor if all(successor) else None, revenue

    def rule_of_thumb(self):
        """Quote the fare that is nearest to the usual budget."""
        return min(range(len(FARES)), key=lambda action: abs(FARES[action] - self.state[2]))
