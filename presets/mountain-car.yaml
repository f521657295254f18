extends: acrobot
description: Climbs MountainCar-v0 in 120k steps
env:
  id: MountainCar-v0
policy:
  epsilon: {steps: 10%}
run:
  steps: 120_000
