# Solves CartPole with a plain network, which the peers can load too.
extends: dqn-cartpole
learner: {n_step: 5, double: true, target: {every: 500}}
eval: {every: 10_000, episodes: 32}
