description: Climbs MountainCar-v0 in 120k steps
env:
  id: MountainCar-v0
learner:
  train_every: 4
  target: {every: 400}
run:
  steps: 120_000
