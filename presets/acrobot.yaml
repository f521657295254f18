extends: mountain-car
description: Swings up Acrobot-v1 in 100k steps
env:
  id: Acrobot-v1
run:
  steps: 100_000
eval:
  # A few episodes last several times as long as the rest, so telling good weights apart takes many.
  episodes: 100
