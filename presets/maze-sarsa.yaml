extends: maze-q-learning
description: Tabular Sarsa in a 3 x 3 maze
learner:
  type: sarsa
