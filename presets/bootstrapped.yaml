# After Osband et al. 2018, "Randomized Prior Functions for Deep Reinforcement Learning". Choose the task with --env.
description: Bootstrapped heads with random priors, for rewards that random play never finds
env:
  id: MountainCar-v0
network:
  # One layer, so that each member's prior is a fixed function of the observation.
  hidden: [128]
  layer_norm: false
  dueling: none
  # Statistics would hide a feature until it has varied, and those that never have are the ones to explore.
  normalize: false
  head: {type: ensemble, members: 20, prior: 0.3}
policy:
  type: bootstrapped
learner:
  # Before the first real reward there is nothing to fit units to. The prior should be about as large as that reward.
  normalize_rewards: false
  n_step: 1
  double: false
  target: {every: 100}
  optimizer: {lr: 3e-3}
