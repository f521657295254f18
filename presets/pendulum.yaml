description: Balances Pendulum-v1 in 50k steps, with five torques to choose from
env:
  id: Pendulum-v1
  action_bins: 5
learner:
  train_every: 4
  target: {every: 400}
run:
  steps: 50_000
