extends: dqn-cartpole
description: Expected Sarsa, as a target rule of your own
learner:
  target_rule:
    type: expected_sarsa.py:ExpectedSarsa
    kwargs: {epsilon: 0.05}
