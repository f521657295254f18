extends: dqn-cartpole
description: Climbs MountainCar-v0 in 120k steps
env:
  id: MountainCar-v0
  streams: 4
  scale_observations: true
network:
  hidden: [128, 128]
  layer_norm: true
  dueling: average
memory:
  capacity: 30_000
policy:
  epsilon: {start: 1.0, end: 0.02, steps: 10%}
learner:
  gamma: 0.98
  n_step: 3
  double: true
  loss: mse
  batch_size: 128
  train_every: 4
  target: {type: hard, every: 400}
  optimizer:
    lr: {start: 3e-3, end: 0, steps: 100%}
run:
  steps: 120_000
eval:
  every: 20_000
  episodes: 16
