"""Trains Stable-Baselines3's DQN and prints its timing as JSON: run_sb3.py WORK THREADS STEPS TIMED_FROM"""

import json
import sys
import time

import ale_py  # noqa: F401  (registers the games)
import gymnasium
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack


def keras_rl_cartpole():
    # SB3 has no softmax policy and no squared loss. Greedy acting and Huber's loss cost it the same or less.
    return DQN(
        "MlpPolicy",
        gymnasium.make("CartPole-v0"),
        policy_kwargs={"net_arch": [16, 16, 16]},
        learning_rate=1e-3,
        buffer_size=50_000,
        learning_starts=10,
        batch_size=32,
        train_freq=1,
        tau=0.01,
        target_update_interval=1,
        exploration_initial_eps=0.1,
        exploration_final_eps=0.1,
    )


def pong():
    rmsprop = {"alpha": 0.95, "eps": 3.125e-3, "centered": True}
    return DQN(
        "CnnPolicy",
        VecFrameStack(make_atari_env("PongNoFrameskip-v4"), 4),
        policy_kwargs={"optimizer_class": torch.optim.RMSprop, "optimizer_kwargs": rmsprop},
        learning_rate=2.5e-4,
        buffer_size=100_000,
        learning_starts=1000,
        batch_size=32,
        train_freq=4,
        target_update_interval=10_000,
        exploration_initial_eps=0.1,
        exploration_final_eps=0.1,
    )


if __name__ == "__main__":
    work, threads, steps, timed_from = sys.argv[1], *map(int, sys.argv[2:])
    torch.set_num_threads(threads)
    model = {"keras-rl-cartpole": keras_rl_cartpole, "pong": pong}[work]()
    model.learn(timed_from)
    first, started = model.num_timesteps, time.perf_counter()
    model.learn(steps - timed_from, reset_num_timesteps=False)
    print(json.dumps({"steps_per_second": (model.num_timesteps - first) / (time.perf_counter() - started)}))
