"""Steady steps per second of dqnctl and a peer, taking turns on the same settings."""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from statistics import median

from common import BFLOAT16, DEVICE, dqnctl, hardware, peer, steady_rate, thread_counts


@dataclass
class Work:
    peer: str
    settings: list[str]  # a preset and overrides
    steps: int
    timed_from: int  # after the warm-up and the first updates
    variants: dict[str, list[str]]


# These runs are too short for `auto` to compile, as it does for the presets at their full length.
COMPILED, EAGER = ["run.compile=true"], ["run.compile=false"]
PIXELS = {
    **({"compiled, bfloat16": [*COMPILED, "run.precision=bfloat16"]} if BFLOAT16 else {}),
    "compiled, float32": [*COMPILED, "run.precision=float32"],
    "not compiled": EAGER,
}
PAPER = ["dqn-paper", "memory.capacity=100_000", "memory.warmup=1000", "policy.epsilon=0.1"]
BOTH = {"compiled": COMPILED, "not compiled": EAGER}
WORKS = {
    "keras-rl-cartpole": Work("sb3", ["keras-rl-cartpole"], 15_000, 2000, BOTH),
    "pong": Work("sb3", PAPER, 4000, 1500, PIXELS),
    "rainbow": Work("tianshou", ["rainbow", "memory.capacity=100_000", "memory.warmup=1000"], 2500, 1500, PIXELS),
}
if DEVICE.type == "cuda":
    WORKS = {
        "pong": Work("sb3", PAPER, 3000, 1500, BOTH),
        "pong-16": Work("sb3", [*PAPER, "env.streams=16"], 8000, 2000, BOTH),
    }


def ours(work, overrides):
    budget = [f"run.steps={work.steps}", "run.log_every=500", "eval.episodes=0"]
    with tempfile.TemporaryDirectory() as out:
        dqnctl("train", *work.settings, *overrides, *budget, "--out", out)
        return steady_rate(out, work.timed_from)


def compare(name, work, repeats, only):
    theirs, mine = defaultdict(list), defaultdict(list)
    for _ in range(repeats):
        for threads in thread_counts():
            theirs[threads].append(peer(work.peer, name, threads, work.steps, work.timed_from)["steps_per_second"])
        for variant, overrides in work.variants.items():
            if only in (None, variant):
                mine[variant].append(ours(work, overrides))
    baseline, threads = max((median(rates), threads) for threads, rates in theirs.items())
    print(f"{name}\n  {f'{work.peer}, best with threads={threads}':32}{baseline:8,.0f} steps/s")
    for variant, rates in mine.items():
        print(f"  {f'dqnctl, {variant}':32}{median(rates):8,.0f} steps/s{median(rates) / baseline:7.2f}x", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", default=list(WORKS), help=f"any of {', '.join(WORKS)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", help="one variant of dqnctl, as it is printed")
    arguments = parser.parse_args()
    print(f"{hardware()}; medians of {arguments.repeats}")
    for name in arguments.works:
        compare(name, WORKS[name], arguments.repeats, arguments.only)
