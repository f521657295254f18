"""bsuite's own envs, behind Gymnasium's interface."""

import gymnasium
import numpy as np
from bsuite.environments import catch, deep_sea
from bsuite.utils.wrappers import RewardNoise, RewardScale


class Adapter(gymnasium.Env):
    def __init__(self, game, *random_parts):
        self.game, self.random_parts = game, random_parts
        self.action_space = gymnasium.spaces.Discrete(game.action_spec().num_values)
        self.observation_space = gymnasium.spaces.Box(0, 1, game.observation_spec().shape)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        for part in self.random_parts:  # bsuite takes a seed only once, and an episode must follow from its own
            part._rng = np.random.RandomState(self.np_random.bit_generator)
        return self.game.reset().observation, {}

    def step(self, action):
        outcome = self.game.step(action)
        return outcome.observation, float(outcome.reward), outcome.last(), False, {}


class Catch(Adapter):
    """With `noise` it is bsuite's catch_noise, and with `scale` its catch_scale."""

    def __init__(self, noise=0.0, scale=1.0):
        self.board = catch.Catch()
        noisy = RewardNoise(self.board, noise)
        super().__init__(RewardScale(noisy, scale), self.board, noisy)

    def follow_ball(self):
        """An optimal action: the paddle always arrives in time."""
        return 1 + int(np.sign(self.board._ball_x - self.board._paddle_x))


class DeepSea(Adapter):
    def __init__(self, size):
        # The seed of bsuite's own sweep. Being fixed, it gives every copy of the env the same action mapping.
        super().__init__(deep_sea.DeepSea(size, mapping_seed=42))
