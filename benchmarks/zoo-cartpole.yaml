# RL Zoo's tuned settings for CartPole.
extends: dqn-cartpole
env: {streams: 1}
network: {hidden: [256, 256]}
memory: {capacity: 100_000, warmup: 1000}
policy: {epsilon: {start: 1.0, end: 0.04, steps: 16%}}
learner:
  loss: huber
  batch_size: 64
  train_every: 256
  updates: 128
  target: {every: 10}
  optimizer: {lr: 2.3e-3}
  grad_clip: 10
run: {steps: 50_000}
eval: {every: 10_000, episodes: 10}
