# On so small a budget, plain random actions and the env's own units do better here than the default recipe.
description: Lands LunarLander-v3 in 100k steps (needs the box2d extra)
env:
  id: LunarLander-v3
  streams: 4
network:
  normalize: false
memory:
  capacity: 30_000
policy:
  # It ends at 0 because a landing counts only once the engines have stayed off.
  epsilon: {start: 0.4, end: 0, steps: 70%}
  max_repeat: 1
learner:
  n_step: 5
  normalize_rewards: false
  loss: huber
  train_every: 4
  target: {every: 400}
  optimizer:
    lr: {start: 4e-3}
run:
  steps: 100_000
