"""Each preset's score on 100 fresh episodes and its wall time, beside SB3 with RL Zoo's settings."""

import argparse
import os
import tempfile
from dataclasses import dataclass
from statistics import median

from common import dqnctl, hardware, peer, thread_counts


@dataclass
class Task:
    seeds: int
    target: float
    zoo: bool = True


TASKS = {
    "cartpole": Task(10, 475, zoo=False),
    "keras-rl-cartpole": Task(5, 195, zoo=False),
    "dqn-cartpole": Task(5, 475, zoo=False),
    "acrobot": Task(5, -77),
    "mountain-car": Task(5, -105),
    "lunar-lander": Task(5, 230),
    "pendulum": Task(5, -200),
}


def measure(name, task):
    scores, runs = [], []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/cache"  # so that the first seed compiles from nothing
        for seed in range(task.seeds):
            runs.append(dqnctl("train", name, "--seed", seed, "--out", f"{folder}/{seed}"))
            scores.append(dqnctl("eval", runs[-1]["run"], "--episodes", 100)["mean"])
    seconds = [run["wall"] for run in runs]
    reached = sum(score >= task.target for score in scores)
    print(f"{name}: median {median(scores):.1f}; {reached} of {task.seeds} seeds reach {task.target}")
    print(f"  scores {' '.join(f'{score:.1f}' for score in scores)}")
    print(
        f"  {median(seconds):.1f} s a run; the first {seconds[0]:.1f} s, the slowest {max(seconds):.1f} s", flush=True
    )
    if task.zoo:
        threads = max(thread_counts(), key=lambda n: peer("sb3", name, n, 3000, 1500)["steps_per_second"])
        theirs = peer("sb3", name, threads, round(runs[0]["steps"], -3), 0)["wall"]
        shares = f"{median(seconds) / theirs:.0%} of that, the slowest {max(seconds) / theirs:.0%}"
        print(f"  SB3 with threads={threads}: {theirs:.1f} s; dqnctl takes {shares}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=list(TASKS), help=f"any of {', '.join(TASKS)}")
    print(hardware())
    for name in parser.parse_args().presets:
        measure(name, TASKS[name])
