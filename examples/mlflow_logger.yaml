extends: dqn-cartpole
description: DQN that also logs to MLflow
run:
  callbacks:
    - type: mlflow_logger.py:MlflowLogger
      kwargs: {store: mlruns}
