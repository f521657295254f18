description: Rainbow as in the 2018 paper (50M Atari steps, 6.6 GiB of replay)
env:
  id: ALE/Pong-v5
  streams: 2
  restore: replay
  max_episode_steps: 40
  action_repeat: 4
  frame_stack: 4
  reward_clip: true
  image:
    size: [12, 12]
    gray: true
    crop: null
  atari:
    sticky: 0.25
    noop_max: 30
    fire_reset: false
    life_loss_terminal: true
    full_action_space: false
    reseed_every: 20000
network:
  torso: [[3, 4, 2], [2, 3, 1]]
  contrast: false
  hidden: [4]
  layer_norm: false
  dueling: average
  noisy:
    sigma: 0.5
  head:
    type: categorical
    atoms: 5
    v_min: -10.0
    v_max: 10.0
  lstm: null
memory:
  type: proportional
  capacity: 60
  warmup: 40
  sequence: null
  alpha: 0.5
  importance_sampling: true
  beta:
    start: 0.4
    end: 1.0
    steps: 150
policy:
  type: greedy
learner:
  type: q_learning
  gamma: 0.99
  batch_size: 4
  optimizer:
    type: adam
    lr: 0.01
    beta1: 0.9
    beta2: 0.999
    eps: 0.00015
  grad_clip: 10.0
  n_step: 3
  rescale: false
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
  every: 250000
  episodes: 1
  epsilon: 0.001
  max_steps: 9
  streams: 16
