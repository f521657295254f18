# The base for ablations: add one switch at a time, as in `dqnctl train dqn-cartpole learner.double=true`.
description: Plain DQN on CartPole-v1, with every improvement switched off
env:
  id: CartPole-v1
  streams: 8
network:
  hidden: [128, 128]
  normalize: false
  layer_norm: false
  dueling: none
  noisy: false
  head: {type: scalar}
memory:
  type: uniform
  capacity: 100_000
policy:
  epsilon: {start: 1.0, end: 0.05, steps: 20%}
  max_repeat: 1
learner:
  n_step: 1
  double: false
  munchausen: false
  rescale: false
  normalize_rewards: false
  loss: huber
  batch_size: 128
  train_every: 8
  target: {type: hard, every: 250}
  optimizer:
    lr: {start: 3e-3, end: 0, steps: 100%}
run:
  steps: 80_000
eval:
  every: 5000
  episodes: 16
