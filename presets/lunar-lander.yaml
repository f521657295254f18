extends: mountain-car
description: Lands LunarLander-v3 in 100k steps (needs the box2d extra)
env:
  id: LunarLander-v3
  scale_observations: false
policy:
  # It ends at 0 because a landing counts only once the engines have stayed off.
  epsilon: {start: 0.4, end: 0, steps: 70%}
learner:
  gamma: 0.99
  n_step: 5
  loss: huber
  optimizer:
    lr: {start: 4e-3}
run:
  steps: 100_000
