# Try the other rules, as in `dqnctl train bandit policy=thompson_beta`.
description: UCB1 on a Bernoulli bandit with ten arms
env:
  id: dqnctl/Bandit-v0
network:
  torso: table
policy:
  type: ucb1
learner:
  optimizer:
    lr: {start: 0.05, end: 0, steps: 100%}
run:
  steps: 3000
  log_every: 100
eval:
  every: null
  episodes: 200
