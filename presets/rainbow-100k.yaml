# van Hasselt et al. 2019, "When to use parametric models in reinforcement learning?". Choose the game with --env.
extends: rainbow
description: Data-efficient Rainbow, for the Atari 100k benchmark
env:
  id: ALE/Freeway-v5
network:
  torso: efficient
  hidden: [256]
  noisy: {sigma: 0.1}
memory:
  # A little over the budget, since each episode's final observation takes a row too: nothing is ever forgotten.
  capacity: 110_000
  warmup: 1600
learner:
  n_step: 20
  train_every: 1
  target: {every: 2000}
  optimizer: {lr: 1e-4}
run:
  steps: 100_000
eval:
  every: 10_000
  episodes: 10
