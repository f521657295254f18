"""Our own Gymnasium envs. Importing this package registers them."""

import gymnasium

gymnasium.register(
    "dqnctl/CartPoleNoVelocity-v1",
    "dqnctl.tasks.cartpole:CartPoleNoVelocity",
    max_episode_steps=500,
    reward_threshold=475,
)
gymnasium.register("dqnctl/Bandit-v0", "dqnctl.tasks.bandit:Bandit")
gymnasium.register("dqnctl/Maze-v0", "dqnctl.tasks.maze:Maze", max_episode_steps=1000)
