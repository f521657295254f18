"""Trains Stable-Baselines3's DQN and prints its timing as JSON: run_sb3.py WORK THREADS STEPS TIMED_FROM"""

import json
import sys
import time

import gymnasium
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack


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


def pong(streams=1):
    rmsprop = {"alpha": 0.95, "eps": 3.125e-3, "centered": True}
    return DQN(
        "CnnPolicy",
        VecFrameStack(
            make_atari_env("ale_py:PongNoFrameskip-v4", streams, vec_env_cls=SubprocVecEnv if streams > 1 else None), 4
        ),
        policy_kwargs={"optimizer_class": torch.optim.RMSprop, "optimizer_kwargs": rmsprop},
        learning_rate=2.5e-4,
        buffer_size=100_000,
        learning_starts=1000,
        batch_size=32,
        train_freq=max(1, 4 // streams),  # in steps of all streams at once
        gradient_steps=max(1, streams // 4),
        target_update_interval=10_000,
        exploration_initial_eps=0.1,
        exploration_final_eps=0.1,
    )


def zoo(name):
    """RL Zoo's tuned settings. It has none for Pendulum, which gets Acrobot's and the preset's five torques."""
    usual = {"learning_rate": 6.3e-4, "buffer_size": 50_000, "learning_starts": 0, "target_update_interval": 250}
    usual |= {"train_freq": 4, "gradient_steps": -1, "exploration_fraction": 0.12, "exploration_final_eps": 0.1}
    car = {"learning_rate": 4e-3, "buffer_size": 10_000, "learning_starts": 1000, "target_update_interval": 600}
    car |= {"train_freq": 16, "gradient_steps": 8, "exploration_fraction": 0.2, "exploration_final_eps": 0.07}
    env_id, settings = {
        "acrobot": ("Acrobot-v1", usual),
        "mountain-car": ("MountainCar-v0", car | {"gamma": 0.98}),
        "lunar-lander": ("LunarLander-v3", usual),
        "pendulum": ("Pendulum-v1", usual),
    }[name]
    env = gymnasium.make(env_id)
    if name == "pendulum":
        env = gymnasium.wrappers.DiscretizeAction(env, 5)
    return DQN("MlpPolicy", env, batch_size=128, policy_kwargs={"net_arch": [256, 256]}, **settings)


if __name__ == "__main__":
    work, threads, steps, timed_from = sys.argv[1], *map(int, sys.argv[2:])
    torch.set_num_threads(threads)
    makers = {"keras-rl-cartpole": keras_rl_cartpole, "pong": pong, "pong-16": lambda: pong(16)}
    model = makers.get(work, lambda: zoo(work))()
    model.learn(timed_from)
    first, started = model.num_timesteps, time.perf_counter()
    model.learn(steps - timed_from, reset_num_timesteps=False)
    print(json.dumps({"steps_per_second": (model.num_timesteps - first) / (time.perf_counter() - started)}))
