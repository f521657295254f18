"""Each preset's score on 100 fresh episodes and its wall time, beside SB3 with RL Zoo's settings."""

import argparse
import os
import tempfile
from dataclasses import dataclass
from statistics import median

from common import best_threads, dqnctl, hardware, peer


@dataclass
class Task:
    seeds: int
    target: float
    zoo: bool = False
    command: str = ""  # a preset and overrides, if the task's name is no preset's


TAXI = "env.id=Taxi-v4 learner.gamma=0.99 learner.optimizer.lr=1 run.steps=100_000 eval.every=null"
TASKS = {
    "cartpole": Task(10, 475),
    "keras-rl-cartpole": Task(5, 195),
    "dqn-cartpole": Task(5, 475),
    "acrobot": Task(5, -77, zoo=True),
    "mountain-car": Task(5, -105, zoo=True),
    "lunar-lander": Task(5, 230, zoo=True),
    "pendulum": Task(5, -200, zoo=True),
    "r2d2-small": Task(5, 400),
    "drqn": Task(5, 400),
    "no-lstm": Task(5, 100, command="r2d2-small network.lstm=null"),
    **{f"maze-{learner}": Task(10, 1) for learner in ("q-learning", "sarsa", "reinforce")},
    "taxi": Task(3, 7.5, command="maze-q-learning " + TAXI),
    "ucb1": Task(3, 100, command="cartpole policy=ucb1"),
    "thompson": Task(3, 100, command="cartpole policy=thompson_gaussian"),
}


def measure(name, task):
    scores, runs, longest = [], [], 0
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/cache"  # so that the first seed compiles from nothing
        for seed in range(task.seeds):
            runs.append(dqnctl("train", *(task.command or name).split(), "--seed", seed, "--out", f"{folder}/{seed}"))
            evaluation = dqnctl("eval", runs[-1]["run"], "--episodes", 100)
            scores.append(evaluation["mean"])
            longest = max(longest, *evaluation["lengths"])
    seconds = [run["wall"] for run in runs]
    reached = sum(score >= task.target for score in scores)
    print(f"{name}: median {median(scores):.1f}; {reached} of {task.seeds} seeds reach {task.target}")
    print(f"  scores {' '.join(f'{score:.1f}' for score in scores)}; the longest episode {longest} steps")
    print(
        f"  {median(seconds):.1f} s a run; the first {seconds[0]:.1f} s, the slowest {max(seconds):.1f} s", flush=True
    )
    if task.zoo:
        threads = best_threads("sb3", name, 3000, 1500)
        theirs = peer("sb3", name, threads, round(runs[0]["steps"], -3), 0)["wall"]
        shares = f"{median(seconds) / theirs:.0%} of that, the slowest {max(seconds) / theirs:.0%}"
        print(f"  SB3 with threads={threads}: {theirs:.1f} s; dqnctl takes {shares}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=list(TASKS), help=f"any of {', '.join(TASKS)}")
    print(hardware())
    for name in parser.parse_args().presets:
        measure(name, TASKS[name])
