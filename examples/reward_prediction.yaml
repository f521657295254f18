extends: dqn-cartpole
description: DQN with an auxiliary loss that predicts the reward
learner:
  terms:
    - type: reward_prediction.py:RewardPrediction
      kwargs: {weight: 0.5}
