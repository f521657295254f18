# The settings of Keras-RL's examples/dqn_cartpole.py and that library's defaults.
description: Keras-RL's CartPole example, with Boltzmann exploration and a soft target
env:
  # Departure: reaching the 200-step cap is a truncation, which bootstraps. Keras-RL learns it as an ending.
  id: CartPole-v0
  streams: 1
network:
  # Departure: PyTorch's initial weights, not Keras's Glorot.
  hidden: [16, 16, 16]
  normalize: false
  layer_norm: false
  dueling: none
memory:
  capacity: 50_000
  # Departure: these 10 steps are uniformly random, where Keras-RL follows its policy.
  warmup: 10
policy:
  # Departure: values are not clipped to ±500, since our way of drawing cannot overflow.
  type: softmax
  temperature: 1.0
learner:
  gamma: 0.99
  n_step: 1
  double: false
  normalize_rewards: false
  loss: mse
  batch_size: 32
  train_every: 1
  target: {type: soft, tau: 0.01}
  optimizer: {type: adam, lr: 1e-3}
run:
  steps: 50_000
  seed: 123
eval:
  # Departure: Keras-RL tests only at the end. Testing on the way lets the run keep its best weights too.
  every: 5000
  episodes: 5
