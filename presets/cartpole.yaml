extends: dqn-cartpole
description: Solves CartPole-v1 in seconds on a laptop
env:
  id: CartPole-v1
  streams: 8
network:
  hidden: [128, 128]
memory:
  capacity: 100_000
  warmup: 1000
policy:
  epsilon: {start: 1.0, end: 0.05, steps: 20%}
learner:
  n_step: 5
  double: true
  loss: huber
  batch_size: 128
  train_every: 8
  target: {type: hard, every: 500}
  optimizer:
    lr: {start: 3e-3, end: 0, steps: 100%}
run:
  steps: 80_000
eval:
  every: 10_000
  episodes: 32
