"""`dqnctl.evaluate` beside SB3's `evaluate_policy`, which plays with one env and with as many as dqnctl."""

import tempfile
import time
from collections import defaultdict
from statistics import median

import torch
from common import best_threads, hardware, peer

import dqnctl

# Both sides have the same CartPole weights. On Pong both are untrained, so that episodes are about equally long.
WORKLOADS = {
    "cartpole": ("cartpole", [], 100),
    "pong": (
        "dqn-paper",
        ["run.steps=8", "memory.warmup=0", "memory.capacity=100", "eval.episodes=1", "eval.epsilon=0"],
        10,
    ),
}


def compare(name, folder):
    preset, overrides, episodes = WORKLOADS[name]
    agent, weights = dqnctl.load(dqnctl.train(preset, overrides, f"{folder}/run").run), f"{folder}/weights.pt"
    torch.save(
        torch.nn.utils.parameters_to_vector(agent.network.parameters()).detach() if name != "pong" else [], weights
    )
    widths = (1, min(episodes, agent.config.eval.streams))
    threads = {width: best_threads("sb3_eval", name, width, width, weights) for width in widths}
    rates = defaultdict(list)
    for _ in range(3):
        for width in widths:
            rates[width].append(peer("sb3_eval", name, threads[width], episodes, width, weights)["steps_per_second"])
        started = time.perf_counter()
        rates["ours"].append(sum(dqnctl.evaluate(agent, episodes).lengths) / (time.perf_counter() - started))
    ours = median(rates.pop("ours"))
    print(f"{name}, {episodes} episodes: dqnctl {ours:,.0f} steps/s")
    for width, own in rates.items():
        print(f"  SB3 with {width} envs and threads={threads[width]}: {median(own):,.0f}, {ours / median(own):.2f}x")


if __name__ == "__main__":
    print(f"{hardware()}; medians of 3")
    for name in WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, folder)
