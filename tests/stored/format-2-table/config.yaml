description: Tabular Sarsa in a 3 x 3 maze
env:
  id: dqnctl/Maze-v0
  kwargs: {}
  wrappers: []
  streams: 1
  workers: 0
  restore: replay
  max_episode_steps: 40
  action_repeat: 1
  action_mask: true
  reward_clip: false
network:
  torso: table
  head:
    type: scalar
memory:
  type: latest
  capacity: 40
policy:
  type: ucb1
  means: auto
learner:
  type: sarsa
  gamma: 0.9
  batch_size: 1
  optimizer:
    type: sgd
    lr: 0.5
  grad_clip: null
  n_step: 1
  rescale: false
  loss: mse
  target:
    type: none
run:
  steps: 150
  seed: 0
  time_limit: null
  stop_at_return: null
  log_every: 100
  tensorboard: false
  checkpoint_every: auto
  device: cpu
  threads: 1
  compile: false
eval:
  every: 200
  episodes: 1
  epsilon: 0.0
  max_steps: 9
  env_kwargs: {}
  streams: 16
