extends: dqn-cartpole
description: DQN that replays recent steps more often
memory:
  type: recent_sampler.py:Recent
