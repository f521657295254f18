description: R2D2 at laptop size, on CartPole with its velocities hidden
env:
  id: dqnctl/CartPoleNoVelocity-v1
  kwargs: {}
  wrappers: [{type: NormalizeObservation, kwargs: {}}]
  streams: 2
  workers: 0
  restore: replay
  max_episode_steps: 40
  action_repeat: 1
  frame_stack: 1
  reward_clip: false
network:
  torso: mlp
  hidden: [6, 6]
  layer_norm: false
  dueling: average
  noisy: false
  head:
    type: scalar
  lstm:
    units: 4
    state: stored
    action_reward: true
memory:
  type: proportional
  capacity: 100
  warmup: 40
  sequence:
    length: 4
    burn_in: 2
    overlap: 2
    eta: 0.9
  alpha: 0.9
  importance_sampling: true
  beta: 0.6
policy:
  type: apex
  base: 0.4
  alpha: 7.0
learner:
  type: q_learning
  gamma: 0.997
  batch_size: 4
  optimizer:
    type: adam
    lr: 0.01
    beta1: 0.9
    beta2: 0.999
    eps: 1.0e-08
  grad_clip: 40.0
  n_step: 5
  rescale:
    epsilon: 0.001
  loss: mse
  target:
    type: hard
    every: 30
  double: true
  munchausen: false
  train_every: 4
  updates: 1
run:
  steps: 150
  seed: 0
  time_limit: null
  stop_at_return: null
  log_every: 1000
  tensorboard: false
  checkpoint_every: auto
  device: cpu
  threads: 1
  precision: float32
  compile: false
eval:
  every: 10000
  episodes: 1
  epsilon: 0.0
  max_steps: 9
  env_kwargs: {}
  streams: 16
