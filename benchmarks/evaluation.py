"""`dqnctl.evaluate` beside SB3's `evaluate_policy`, which plays with one env and with as many as dqnctl.

With `record`, it instead times `record` and the baselines beside `evaluate`.
"""

import sys
import tempfile
import time
import tracemalloc
from collections import defaultdict
from statistics import median

import torch
from common import CARTPOLE, best_threads, hardware, peer

import dqnctl

# Both sides have the same CartPole weights. On Pong both are untrained, so that episodes are about equally long.
WORKLOADS = {
    "cartpole": (CARTPOLE, [], 100),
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


def beside_evaluate(folder, episodes=200):
    """Steps per second of CPU time, and the peak of Python's and NumPy's memory at ten times the episodes."""
    agent = dqnctl.load(dqnctl.train(CARTPOLE, ["run.steps=10000", "run.compile=false"], f"{folder}/run").run)
    ways = {
        "eval": lambda count: dqnctl.evaluate(agent, count),
        "record, CSV": lambda count: dqnctl.record(agent, f"{folder}/steps.csv", count, overwrite=True),
        "record, Parquet": lambda count: dqnctl.record(agent, f"{folder}/steps.parquet", count, overwrite=True),
        "baseline, random": lambda count: dqnctl.evaluate(agent, count, baselines="random"),
        "baseline, function": lambda count: dqnctl.evaluate(agent, count, baselines=lambda x: x[2] + x[3] > 0),
    }
    rates = {}
    for name, play in ways.items():
        play(2)  # for the imports
        started = time.process_time()
        played = play(episodes)
        rates[name] = sum(sum(x.lengths) for x in (played, *played.baselines)) / (time.process_time() - started)
        print(f"{name}: {rates[name]:,.0f} steps/s, {rates[name] / rates['eval']:.2f}x")
    for count in (episodes, 10 * episodes):
        tracemalloc.start()
        steps = sum(ways["record, CSV"](count).lengths)
        print(f"record, {count:,} episodes, {steps:,} steps: {tracemalloc.get_traced_memory()[1] / 2**20:.1f} MiB")
        tracemalloc.stop()


if __name__ == "__main__" and "record" in sys.argv:
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        beside_evaluate(folder)
elif __name__ == "__main__":
    print(f"{hardware()}; medians of 3")
    for name in WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, folder)
