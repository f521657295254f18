"""Admission to a queue, in long episodes."""

from itertools import product

import gymnasium
import numpy as np

FEES = (12.0, 30.0, 55.0, 140.0)  # euros; each is as likely as the others
ROOM, WAITING_COST = 15, 2.5
FINISHING_PROBABILITIES = (0.25, 0.6)  # in a minute, with the short and with the full crew
CREW_CHANGE_PROBABILITY = 0.02


class Admission(gymnasium.Env):
    """Each minute a job is offered for a fee: refuse or admit it. Every job in the queue costs money by the minute.

    It shows the queue's length, the fee, which crew is on duty, and a ticket number, which is useless.
    """

    horizon = 1000

    def __init__(self):
        self.action_space = gymnasium.spaces.Discrete(2)
        self.observation_space = gymnasium.spaces.Box(0, np.float32([ROOM, max(FEES), 1, 100_000]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.minute = (0, FEES[self.np_random.integers(len(FEES))], 1), 0
        return self.observe(), {}

    def step(self, action):
        service, shift, offer = self.np_random.random(3).tolist()
        finishes, changes = service < FINISHING_PROBABILITIES[self.state[2]], shift < CREW_CHANGE_PROBABILITY
        self.state, profit = self.serve(self.state, action, finishes, changes, FEES[int(offer * len(FEES))])
        self.minute += 1
        return self.observe(), profit, False, self.minute == self.horizon, {}

    def observe(self):
        return np.array([*self.state, int(100_000 * self.np_random.random())], np.float32)

    def serve(self, state, action, finishes, changes, next_fee):
        queue, fee, crew = state
        admitted = bool(action) and queue < ROOM
        queue = max(0, queue + admitted - finishes)
        return (queue, next_fee, crew ^ changes), fee * admitted - WAITING_COST * queue

    def outcomes(self, state, action):
        finishing = FINISHING_PROBABILITIES[state[2]]
        for finishes, changes, fee in product((False, True), (False, True), FEES):
            probability = (1 - finishing, finishing)[finishes] * (1 - CREW_CHANGE_PROBABILITY, CREW_CHANGE_PROBABILITY)[
                changes
            ]
            yield probability / len(FEES), *self.serve(state, action, finishes, changes, fee)

    def rule_of_thumb(self):
        """Admit anyone while the queue is short."""
        return int(self.state[0] < 3)
