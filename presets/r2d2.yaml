# Kapturowski et al. 2019, "Recurrent Experience Replay in Distributed Reinforcement Learning". Choose the game with --env.
# The departures noted in apex hold here too.
extends: apex
description: R2D2 as in the 2019 paper (256 streams, 27 GiB of replay)
env:
  streams: 256
  reward_clip: false
  atari: {full_action_space: true}
network:
  # The LSTM stands between these two, and dueling doubles the second.
  hidden: [512, 512]
  # Departure: the previous reward goes through tanh first, so that a large one cannot saturate the LSTM.
  lstm: {units: 512, state: stored, action_reward: true}
memory:
  # 100,000 sequences and a warm-up of 5,000, which begin 40 steps apart.
  capacity: 4_000_000
  warmup: 200_000
  alpha: 0.9
  beta: 0.6
  sequence: {length: 80, burn_in: 40, overlap: 40, eta: 0.9}
learner:
  gamma: 0.997
  n_step: 5
  rescale: {epsilon: 1e-3}
  batch_size: 64
  # Each sequence is then replayed 0.8 times on average, and the target is copied every 2,500 updates.
  train_every: 3200
  target: {every: 8_000_000}
  optimizer: {type: adam, lr: 1e-4, eps: 1e-3}
run:
  steps: 2_500_000_000
