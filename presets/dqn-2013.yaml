# Mnih et al. 2013, "Playing Atari with Deep Reinforcement Learning". Choose the game with --env.
# Departure: the screen is resized to 84 x 84 and the last two frames are pooled, as in 2015. This paper resized
# to 110 x 84 and cropped.
extends: dqn-paper
description: DQN as in the 2013 workshop paper, with a smaller network and no target network
env:
  atari: {noop_max: 0, life_loss_terminal: false}
network:
  torso: nips
  hidden: [256]
policy:
  epsilon: {start: 1.0, end: 0.1, steps: 1_000_000}
learner:
  loss: mse
  # The paper's algorithm updates after every step, and its 10 million "frames" are read as steps here.
  train_every: 1
  target: {type: none}
  # Departure: the paper names RMSProp but not its values, the discount or a warm-up. Those of 2015 stand in.
run:
  steps: 10_000_000
