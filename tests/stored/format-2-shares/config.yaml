description: ''
env:
  id: CartPole-v1
  kwargs: {}
  wrappers: []
  streams: 1
  workers: 0
  restore: replay
  max_episode_steps: null
  action_repeat: 1
  frame_stack: 1
  reward_clip: false
network:
  torso: mlp
  hidden: [4]
  layer_norm: false
  dueling: none
  noisy: false
  head:
    type: scalar
  lstm: null
memory:
  type: uniform
  capacity: 60
  warmup: 20
  sequence: null
policy:
  type: epsilon_greedy
  epsilon:
    start: 1.0
    end: 0.05
    steps: 20
learner:
  type: q_learning
  gamma: 0.99
  batch_size: 4
  optimizer:
    type: adam
    lr:
      start: 0.003
      end: 0.0
      steps: 100
    beta1: 0.9
    beta2: 0.999
    eps: 1.0e-08
  grad_clip: null
  n_step: 1
  rescale: false
  loss: mse
  target:
    type: hard
    every: 250
  double: false
  munchausen: false
  train_every: 8
  updates: 1
run:
  steps: 100
  seed: 0
  time_limit: null
  stop_at_return: null
  log_every: 50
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
  max_steps: 5
  env_kwargs: {}
  streams: 16
