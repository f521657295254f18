description: x
env:
  id: LunarLander-v3
  streams: 4
network:
  hidden: [128, 128]
  dueling: average
policy:
  epsilon: {start: 1.0, end: 0.02, steps: 20%}
learner:
  n_step: 3
  double: true
  batch_size: 128
  train_every: 2
  target: {type: hard, every: 250}
  optimizer:
    lr: {start: 2e-3, end: 0, steps: 100%}
run:
  steps: 100_000
  compile: true
eval:
  every: 10_000
  episodes: 32
