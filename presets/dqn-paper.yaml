# Mnih et al. 2015, "Human-level control through deep reinforcement learning". Choose the game with --env.
description: DQN as in the 2015 Nature paper (50M Atari steps, 6.6 GiB of replay)
env:
  id: ALE/Pong-v5
  streams: 1
  action_repeat: 4
  frame_stack: 4
  reward_clip: true
  # Departure: ale-py turns the last two frames gray, takes their maximum, and shrinks that by averaging over areas.
  # The paper takes the maximum in colour, and then turns it gray and rescales it. The presets of the later papers
  # share this departure.
  image: {size: [84, 84], gray: true}
  atari:
    sticky: 0.0
    # Departure: ale-py idles for 0 to 29 frames, not 1 to 30.
    noop_max: 30
    # As in DeepMind's DQN Zoo, the game goes on after a lost life.
    life_loss_terminal: true
network:
  torso: nature
  hidden: [512]
  normalize: false
  layer_norm: false
  dueling: none
memory:
  capacity: 1_000_000
  warmup: 50_000
policy:
  # Departure: the paper's million steps count from the end of the warm-up. This line ends at the same step, and
  # has fallen to 0.96 when the warm-up ends.
  epsilon: {start: 1.0, end: 0.1, steps: 1_050_000}
  max_repeat: 1
learner:
  gamma: 0.99
  n_step: 1
  double: false
  normalize_rewards: false
  loss: huber
  batch_size: 32
  train_every: 4
  target: {type: hard, every: 10_000}
  # The paper's eps is 0.01 for a loss summed over the batch. Ours is a mean, and 0.01 / 32^2 gives the same steps.
  optimizer: {type: rmsprop, lr: 2.5e-4, decay: 0.95, eps: 9.765625e-6}
run:
  steps: 50_000_000
  # Departure: on hardware that has it, the torso computes in bfloat16. Set float32 to rule that out.
  precision: auto
eval:
  every: 250_000
  episodes: 30
  epsilon: 0.05
  # Departure: episodes may last 30 minutes, as in later papers, not 5 (4,500 steps).
  max_steps: 27_000
