"""Our own Gymnasium envs. Importing this package registers them."""

import gymnasium

gymnasium.register(
    "dqnctl/CartPoleNoVelocity-v1",
    "dqnctl.tasks.cartpole:CartPoleNoVelocity",
    max_episode_steps=500,
    reward_threshold=475,
)
