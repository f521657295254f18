"""Times SB3's evaluate_policy, making its envs included: run_sb3_eval.py WORK THREADS EPISODES STREAMS WEIGHTS"""

import json
import sys
import time

import torch
from run_sb3 import pong, pong_env
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

if __name__ == "__main__":
    workload, (threads, episodes, streams), weights = sys.argv[1], map(int, sys.argv[2:5]), sys.argv[5]
    torch.set_num_threads(threads)
    if workload == "pong":
        model = pong()
    else:
        model = DQN("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": [128, 128]})
        torch.nn.utils.vector_to_parameters(torch.load(weights), model.q_net.parameters())
    started = time.perf_counter()
    env = pong_env(streams) if workload == "pong" else make_vec_env("CartPole-v1", streams)
    _, lengths = evaluate_policy(model, env, episodes, return_episode_rewards=True)
    steps = sum(lengths) / (4 if workload == "pong" else 1)  # its monitor counts frames
    print(json.dumps({"steps_per_second": steps / (time.perf_counter() - started)}))
