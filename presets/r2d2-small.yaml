description: R2D2 at laptop size, on CartPole with its velocities hidden
env:
  id: dqnctl/CartPoleNoVelocity-v1
  streams: 16
  scale_observations: true
network:
  hidden: [64, 64]
  normalize: false
  layer_norm: false
  dueling: average
  lstm: {units: 64, state: stored, action_reward: true}
memory:
  type: proportional
  capacity: 100_000
  warmup: 2000
  alpha: 0.9
  beta: 0.6
  sequence: {length: 16, burn_in: 4, overlap: 8, eta: 0.9}
policy:
  type: apex
learner:
  gamma: 0.997
  n_step: 5
  double: true
  rescale: true
  loss: mse
  batch_size: 32
  train_every: 16
  target: {type: hard, every: 1600}
  optimizer:
    lr: {start: 2e-3, end: 0, steps: 100%}
  grad_clip: 40
run:
  steps: 150_000
eval:
  every: 10_000
  episodes: 16
