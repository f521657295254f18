# Sized for two cores. Choose the game with --env; most games gain from more run.steps, which the schedules follow.
description: Learns an Atari game in minutes on a laptop (300,000 steps)
env:
  id: ALE/Pong-v5
  streams: 32
  action_repeat: 4
  frame_stack: 4
  reward_clip: true
  image: {size: [42, 42], gray: true}
  atari: {sticky: 0.0, noop_max: 30, life_loss_terminal: true}
network:
  torso: [[16, 4, 2], [32, 4, 2], [32, 3, 2]]
  contrast: true
  hidden: [256]
  layer_norm: true
  # With learner.rescale, the atoms lie closest around 0.
  head: {type: categorical, atoms: 41, v_min: -20, v_max: 20}
memory:
  type: proportional
  capacity: 500_000
  warmup: 5000
  alpha: 0.5
  beta: 0.4
policy:
  epsilon: {start: 1.0, end: 0.01, steps: 10%}
learner:
  gamma: 0.99
  n_step: 8
  rescale: true
  batch_size: 128
  train_every: 32
  target: {type: hard, every: 1600}
  optimizer:
    type: muon
    lr: {start: 1.5e-3, end: 2e-4, steps: 100%}
    eps: 1e-6
run:
  steps: 300_000
  log_every: 5000
eval:
  every: 300_000
  episodes: 8
  epsilon: 0.001
