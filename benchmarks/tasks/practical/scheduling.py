"""Jobs on one machine, with penalties for lateness; in seconds and euros."""

import gymnasium
import numpy as np

JOBS = 6
LOWEST, HIGHEST = (600, 1800, 500), (7200, 14_400, 5000)  # duration, deadline, and penalty for each hour late


class Scheduling(gymnasium.Env):
    """Choose which of the waiting jobs runs next, as `action_masks()` allows. Each episode has new jobs.

    It shows each job's duration, the time to its deadline and its penalty; zeros once it is done.
    """

    horizon = JOBS

    def __init__(self):
        self.action_space = gymnasium.spaces.Discrete(JOBS)
        self.observation_space = gymnasium.spaces.Box(-50_000, 50_000, (3 * JOBS,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = tuple(map(tuple, self.np_random.integers(LOWEST, HIGHEST, (JOBS, 3)).tolist()))
        return self.observe(), {}

    def step(self, action):
        self.state, reward = self.process(self.state, action)
        return self.observe(), reward, not any(self.state), False, {}

    def observe(self):
        return np.array([value for job in self.state for value in job or (0, 0, 0)], np.float32)

    def action_masks(self):
        return [job is not None for job in self.state]

    def process(self, jobs, action):
        if jobs[action] is None:
            return jobs, 0.0
        duration, deadline, penalty = jobs[action]
        left = [job and (job[0], job[1] - duration, job[2]) for job in jobs]
        left[action] = None
        return tuple(left), -penalty * max(0, duration - deadline) / 3600

    def outcomes(self, jobs, action):
        if jobs[action]:
            left, reward = self.process(jobs, action)
            yield 1.0, left if any(left) else None, reward

    def rule_of_thumb(self):
        """The earliest deadline first."""
        return min((job[1], action) for action, job in enumerate(self.state) if job)[1]
