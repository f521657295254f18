# The tuned DQN values of RL Zoo (DLR-RM/rl-baselines3-zoo, MIT) for three envs, in its file format.
CartPole-v1:
  n_timesteps: 50_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [256, 256]}
  learning_rate: 0.0023
  batch_size: 64
  buffer_size: 100_000
  learning_starts: 1000
  target_update_interval: 10
  train_freq: 256
  gradient_steps: 128
  exploration_fraction: 0.16
  exploration_final_eps: 0.04

Acrobot-v1: &acrobot
  n_timesteps: 100_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [256, 256]}
  learning_rate: 0.00063
  batch_size: 128
  buffer_size: 50_000
  learning_starts: 0
  target_update_interval: 250
  train_freq: 4
  gradient_steps: -1
  exploration_fraction: 0.12
  exploration_final_eps: 0.1

LunarLander-v3: *acrobot
