"""Trains SB3's DQN on one thread from an entry of zoo.yml, and prints the mean return of its last weights as JSON."""

import json
import sys

import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

SCORING_SEED = 1_000_000  # far from the seeds of training


def main(env, entry, seed, episodes):
    torch.set_num_threads(1)
    steps = entry.pop("n_timesteps")
    model = DQN(env=make_vec_env(env, seed=seed), seed=seed, device="cpu", **entry).learn(steps)
    mean, _ = evaluate_policy(model, make_vec_env(env, min(episodes, 10), seed=SCORING_SEED), episodes)
    print(json.dumps({"mean": float(mean)}))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
