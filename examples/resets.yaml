extends: dqn-cartpole
description: DQN whose last layers are reset now and then
run:
  callbacks:
    - type: resets.py:ResetLastLayers
      kwargs: {every: 15_000, until: 40_000}
