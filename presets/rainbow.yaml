# Hessel et al. 2018, "Rainbow: Combining Improvements in Deep Reinforcement Learning". Choose the game with --env.
# The departures noted in dqn-paper for the env and the precision hold here too.
extends: dqn-paper
description: Rainbow as in the 2018 paper (50M Atari steps, 6.6 GiB of replay)
network:
  dueling: average
  # The paper's value. DQN Zoo's reproduction uses 0.1.
  noisy: {sigma: 0.5}
  head: {type: categorical, atoms: 51, v_min: -10, v_max: 10}
memory:
  type: proportional
  # Departure: the warm-up is uniformly random, where the paper follows its noisy network.
  warmup: 20_000
  alpha: 0.5
  beta: {start: 0.4, end: 1.0, steps: 100%}
policy:
  type: greedy
learner:
  n_step: 3
  double: true
  target: {type: hard, every: 8000}
  optimizer: {type: adam, lr: 6.25e-5, eps: 1.5e-4}
  grad_clip: 10
eval:
  # Departure: evaluation switches the noise off, and uses Dopamine's epsilon.
  epsilon: 0.001
