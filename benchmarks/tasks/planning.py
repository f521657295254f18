"""Exact dynamic programming.

A model has a hashable `state`, an `action_space`, a `horizon` in steps, and `outcomes(state, action)`, which yields
(probability, next state, reward). A next state of None ends the episode, and an illegal action has no outcomes.
"""

import numpy as np


class Planner:
    """Maximises the undiscounted return. It solves what a state can reach when it first meets that state.

    Like an agent, it reads no clock but the state's own: in a truncated task, it always plans a whole horizon ahead.
    """

    def __init__(self, model):
        self.model, self.solved = model, {}

    def action(self):
        return self._solution()[0]

    def value(self):
        return self._solution()[1]

    def _solution(self):
        state = self.model.state
        if state not in self.solved:
            self._solve(state)
        return self.solved[state]

    def _solve(self, start):
        states, transitions = self._explore(start)
        choices, successors, probabilities, rewards = map(np.array, zip(*transitions, strict=True))
        size = len(states) * self.model.action_space.n
        illegal = np.where(np.bincount(choices, minlength=size), 0, -np.inf)

        def sweep(choose):
            """The action values a whole horizon before the end, if `choose` gives a state's value from its actions'."""
            values = np.zeros(len(states) + 1)  # the last stands for the episode's end
            for _ in range(self.model.horizon):
                q = np.bincount(choices, probabilities * (rewards + values[successors]), size) + illegal
                q = q.reshape(len(states), -1)
                if np.array_equal(values[:-1], new := choose(q)):
                    break
                values[:-1] = new
            return q

        policy = sweep(lambda q: q.max(1)).argmax(1)
        # The maximum itself would count what only a clock allows, such as selling off the stock before the end.
        chosen = np.arange(len(states)), policy
        values = sweep(lambda q: q[chosen])[chosen]
        self.solved.update(zip(states, zip(policy.tolist(), values.tolist(), strict=True), strict=True))

    def _explore(self, start):
        actions = int(self.model.action_space.n)
        states, numbers, transitions = [start], {start: 0, None: -1}, []
        for number, state in enumerate(states):  # the list grows on the way
            for action in range(actions):
                for probability, successor, reward in self.model.outcomes(state, action):
                    if successor not in numbers:
                        numbers[successor] = len(states)
                        states.append(successor)
                    transitions.append((number * actions + action, numbers[successor], probability, reward))
        return states, transitions
