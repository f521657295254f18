description: Tabular Q-learning in a 3 x 3 maze
env:
  id: dqnctl/Maze-v0
network:
  torso: table
policy:
  epsilon: {start: 0.5, end: 0.05, steps: 50%}
learner:
  gamma: 0.9
  optimizer: {lr: 0.1}
run:
  steps: 2000
  log_every: 100
eval:
  every: 200
  episodes: 1
  max_steps: 200
