extends: maze-q-learning
description: Tabular REINFORCE in a 3 x 3 maze, until the policy stops changing
policy:
  type: softmax
learner:
  type: reinforce
  baseline: true
  optimizer: {lr: 0.5}
  stop_change: 3e-3
run:
  steps: 5000
