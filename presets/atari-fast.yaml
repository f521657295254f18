# atari-cpu's recipe with the Nature paper's images and network. Choose the game with --env.
extends: atari-cpu
description: Learns an Atari game quickly on a GPU (400,000 steps)
env:
  streams: 64
  image: {size: [84, 84]}
network:
  torso: nature
  hidden: [512]
memory:
  capacity: 1_000_000
learner:
  batch_size: 256
  train_every: 64
  target: {every: 3200}
  optimizer:
    lr: {start: 1e-3, end: 1e-4}
run:
  steps: 400_000
eval:
  every: 1_000_000
  episodes: 16
