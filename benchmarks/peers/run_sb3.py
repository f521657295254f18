"""Trains a DQN of Stable-Baselines3 or its kin, and prints its timing: run_sb3.py WORK THREADS STEPS TIMED_FROM"""

import json
import sys
import time

import gymnasium
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack

# SB3 has no softmax policy and no squared loss. Greedy acting and Huber's loss cost it the same or less.
KERAS_RL = {"learning_rate": 1e-3, "buffer_size": 50_000, "learning_starts": 10, "batch_size": 32, "train_freq": 1}
KERAS_RL |= {"tau": 0.01, "target_update_interval": 1, "exploration_initial_eps": 0.1, "exploration_final_eps": 0.1}
PAPER = {"buffer_size": 100_000, "learning_starts": 1000, "batch_size": 32, "target_update_interval": 10_000}
PAPER |= {"exploration_initial_eps": 0.1, "exploration_final_eps": 0.1}

# RL Zoo's tuned settings. It has none for Pendulum, which gets Acrobot's and the preset's five torques.
USUAL = {"learning_rate": 6.3e-4, "buffer_size": 50_000, "learning_starts": 0, "target_update_interval": 250}
USUAL |= {"train_freq": 4, "gradient_steps": -1, "exploration_fraction": 0.12, "exploration_final_eps": 0.1}
CAR = {"learning_rate": 4e-3, "buffer_size": 10_000, "learning_starts": 1000, "target_update_interval": 600}
CAR |= {"train_freq": 16, "gradient_steps": 8, "exploration_fraction": 0.2, "exploration_final_eps": 0.07}
POLE = {"learning_rate": 2.3e-3, "buffer_size": 100_000, "learning_starts": 1000, "target_update_interval": 10}
POLE |= {"train_freq": 256, "gradient_steps": 128, "exploration_fraction": 0.16, "exploration_final_eps": 0.04}
ZOO = {
    "zoo-cartpole": ("CartPole-v1", POLE | {"batch_size": 64}),
    "acrobot": ("Acrobot-v1", USUAL),
    "mountain-car": ("MountainCar-v0", CAR | {"gamma": 0.98}),
    "lunar-lander": ("LunarLander-v3", USUAL),
    "pendulum": ("Pendulum-v1", USUAL),
}


def vectors(workload, kind=DQN):
    if workload == "keras-rl-cartpole":
        return kind("MlpPolicy", gymnasium.make("CartPole-v0"), policy_kwargs={"net_arch": [16, 16, 16]}, **KERAS_RL)
    env_id, settings = ZOO[workload]
    env = gymnasium.make(env_id)
    if workload == "pendulum":
        env = gymnasium.wrappers.DiscretizeAction(env, 5)
    return kind("MlpPolicy", env, policy_kwargs={"net_arch": [256, 256]}, **({"batch_size": 128} | settings))


def pong_env(streams=1):
    kind = SubprocVecEnv if streams > 1 and torch.cuda.is_available() else None
    return VecFrameStack(make_atari_env("ale_py:PongNoFrameskip-v4", streams, vec_env_cls=kind), 4)


def pong(streams=1, **changes):
    rmsprop = {"alpha": 0.95, "eps": 3.125e-3, "centered": True}
    return DQN(
        "CnnPolicy",
        pong_env(streams),
        policy_kwargs={"optimizer_class": torch.optim.RMSprop, "optimizer_kwargs": rmsprop},
        learning_rate=2.5e-4,
        train_freq=max(1, 4 // streams),  # in steps of all streams at once
        gradient_steps=max(1, streams // 4),
        **(PAPER | changes),
    )


def qr_dqn():
    from sb3_contrib import QRDQN

    return QRDQN("CnnPolicy", pong_env(), **PAPER)


def report(model, steps, timed_from):
    model.learn(timed_from)
    first, started = model.num_timesteps, time.perf_counter()
    model.learn(steps - timed_from, reset_num_timesteps=False)
    print(json.dumps({"steps_per_second": (model.num_timesteps - first) / (time.perf_counter() - started)}))


if __name__ == "__main__":
    workload, threads, steps, timed_from = sys.argv[1], *map(int, sys.argv[2:])
    torch.set_num_threads(threads)
    makers = {"pong": pong, "pong-16": lambda: pong(16), "qr-dqn": qr_dqn}
    makers["full-replay"] = lambda: pong(learning_starts=timed_from)
    report(makers.get(workload, lambda: vectors(workload))(), steps, timed_from)
