"""Our own Gymnasium envs. Importing this package registers them."""

import gymnasium

BANDIT, MAZE = "dqnctl/Bandit-v0", "dqnctl/Maze-v0"

gymnasium.register(
    "dqnctl/CartPoleNoVelocity-v1",
    "dqnctl.tasks.cartpole:CartPoleNoVelocity",
    max_episode_steps=500,
    reward_threshold=475,
)
gymnasium.register(BANDIT, "dqnctl.tasks.bandit:Bandit")
gymnasium.register(MAZE, "dqnctl.tasks.maze:Maze", max_episode_steps=1000)
