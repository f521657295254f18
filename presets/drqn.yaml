# After Hausknecht and Stone 2015, "Deep Recurrent Q-Learning for Partially Observable MDPs", at our own sizes.
extends: r2d2-small
description: DRQN, whose sequences start from a zero state, on CartPole with its velocities hidden
network:
  dueling: none
  lstm: {state: zero, action_reward: false}
memory:
  type: uniform
  sequence: {burn_in: 0, overlap: 12}
policy:
  type: epsilon_greedy
  epsilon: {start: 1.0, end: 0.02, steps: 20%}
  max_repeat: 1
learner:
  double: false
  rescale: false
  normalize_rewards: false
  train_every: 8
  target: {every: 400}
  gamma: 0.99
