description: Solves CartPole-v1 in seconds on a laptop
env:
  id: CartPole-v1
run:
  steps: 80_000
eval:
  every: 10_000
