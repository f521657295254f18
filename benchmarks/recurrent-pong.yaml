# R2D2 with short sequences and atari-fast's ways of learning sooner.
extends: r2d2
env: {streams: 64, atari: {full_action_space: false}}
network: {contrast: true, layer_norm: true}
memory: {capacity: 700_000, warmup: 10_000, alpha: 0.6, beta: 0.4, sequence: {length: 10, burn_in: 4, overlap: 5}}
policy: {type: epsilon_greedy, epsilon: {start: 1, end: 0.01, steps: 50_000}}
learner:
  gamma: 0.99
  batch_size: 64
  train_every: 64
  target: {every: 3200}
  optimizer: {type: muon, lr: {start: 1e-3, end: 1e-4, steps: 100%}, eps: 1e-6}
run: {steps: 700_000, log_every: 10_000}
eval: {every: null, episodes: 16}
