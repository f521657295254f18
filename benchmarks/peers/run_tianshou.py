"""Trains Tianshou's Rainbow on Pong and prints its timing as JSON: run_tianshou.py WORK THREADS STEPS TIMED_FROM"""

import json
import sys
import time

import ale_py  # noqa: F401  (registers the games)
import gymnasium
import torch
from tianshou.algorithm.modelfree.c51 import C51Policy
from tianshou.algorithm.modelfree.rainbow import RainbowDQN
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, PrioritizedVectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.env.atari.atari_network import RainbowNet
from tianshou.env.atari.atari_wrapper import wrap_deepmind
from tianshou.utils.torch_utils import policy_within_training_step

WARMUP, TRAIN_EVERY = 1000, 4

if __name__ == "__main__":
    threads, steps, timed_from = map(int, sys.argv[2:])
    torch.set_num_threads(threads)
    envs = DummyVectorEnv([lambda: wrap_deepmind(gymnasium.make("PongNoFrameskip-v4"))])
    network = RainbowNet(c=4, h=84, w=84, action_shape=[6], num_atoms=51, noisy_std=0.5)
    policy = C51Policy(network, envs.action_space[0])
    # Tianshou's Rainbow cannot clip gradients, which spares it that work.
    rainbow = RainbowDQN(
        policy=policy, optim=AdamOptimizerFactory(6.25e-5, eps=1.5e-4), n_step_return_horizon=3, target_update_freq=2000
    )
    memory = PrioritizedVectorReplayBuffer(
        100_000, 1, alpha=0.5, beta=0.4, ignore_obs_next=True, save_only_last_obs=True, stack_num=4
    )
    collector = Collector(rainbow, envs, memory)
    collector.collect(n_step=WARMUP, random=True, reset_before_collect=True)
    with policy_within_training_step(policy):
        for step in range(WARMUP, steps, TRAIN_EVERY):
            if step == timed_from:
                started = time.perf_counter()
            collector.collect(n_step=TRAIN_EVERY)
            rainbow.update(memory, 32)
    print(json.dumps({"steps_per_second": (steps - timed_from) / (time.perf_counter() - started)}))
