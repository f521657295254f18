extends: mountain-car
description: Balances Pendulum-v1 in 50k steps, with five torques to choose from
env:
  id: Pendulum-v1
  action_bins: 5
network:
  layer_norm: false
memory:
  capacity: 100_000
policy:
  epsilon: {steps: 20%}
learner:
  optimizer:
    lr: {start: 2e-3}
run:
  steps: 50_000
