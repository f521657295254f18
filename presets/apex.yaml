# Horgan et al. 2018, "Distributed Prioritized Experience Replay". Choose the game with --env.
# The departures noted in dqn-paper for the env and the precision hold here too.
extends: dqn-paper
description: Ape-X DQN as in the 2018 paper (360 streams, 13 GiB of replay)
env:
  # Departure: the actors are streams. They act on the newest weights, or with --cluster renew them every 50 steps.
  streams: 360
  atari: {life_loss_terminal: false}
network:
  dueling: average
memory:
  # Departure: new experience gets the largest priority so far, where the paper's actors work one out.
  type: proportional
  capacity: 2_000_000
  warmup: 50_000
  alpha: 0.6
  beta: 0.4
policy:
  type: apex
  base: 0.4
  alpha: 7
learner:
  n_step: 3
  double: true
  loss: mse
  batch_size: 512
  # Departure: the paper's learner runs at its own pace. This is about its ratio, with a copy every 2,500 updates.
  train_every: 640
  target: {type: hard, every: 1_600_000}
  optimizer: {type: rmsprop, lr: 6.25e-5, decay: 0.95, eps: 1.5e-7}
  grad_clip: 40
run:
  steps: 5_700_000_000
  log_every: 100_000
eval:
  every: 5_000_000
  epsilon: 0.001
