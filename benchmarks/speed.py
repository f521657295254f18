"""Training speed of dqnctl and its peers, taking turns on the same settings."""

import argparse
import os
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from statistics import median
from unittest.mock import patch

from common import BFLOAT16, DEVICE, HERE, best_threads, dqnctl, hardware, peer, steady_rate


@dataclass
class Workload:
    peers: list[str]
    settings: list[str]  # a preset and overrides
    steps: int
    timed_from: int  # after the warm-up and the first updates; 0 times the whole command
    variants: dict[str, list[str]]


# These runs are too short for `auto` to compile, as it does for the Atari presets at their full length.
COMPILED, EAGER, COLD = ["run.compile=true"], ["run.compile=false"], "default, empty cache"
BOTH = {"compiled": COMPILED, "not compiled": EAGER}
PIXELS = {
    **({"compiled, bfloat16": [*COMPILED, "run.precision=bfloat16"]} if BFLOAT16 else {}),
    "compiled, float32": [*COMPILED, "run.precision=float32"],
}
SHORT = ["memory.capacity=100_000", "memory.warmup=1000"]
PAPER = ["dqn-paper", *SHORT, "policy.epsilon=0.1"]
QUANTILES = ["network.head={type: quantile, quantiles: 200}", "learner.optimizer={type: adam, lr: 5e-5, eps: 3.125e-4}"]
WORKLOADS = {
    "keras-rl-cartpole": Workload(["sb3", "sbx"], ["keras-rl-cartpole"], 50_000, 0, BOTH | {COLD: []}),
    "zoo-cartpole": Workload(["sb3", "sbx"], [f"{HERE}/zoo-cartpole.yaml"], 15_360, 2560, BOTH),
    "pong": Workload(["sb3"], PAPER, 3500, 1500, PIXELS),
    "rainbow": Workload(["tianshou"], ["rainbow", *SHORT], 2500, 1500, PIXELS),
    "qr-dqn": Workload(["sb3"], [*PAPER, *QUANTILES], 2500, 1500, PIXELS),
}
if DEVICE.type == "cuda":
    WORKLOADS = {
        "pong": Workload(["sb3"], PAPER, 3000, 1500, BOTH),
        "pong-16": Workload(["sb3"], [*PAPER, "env.streams=16"], 8000, 2000, BOTH),
    }


def ours(workload, variant, steps):
    steady = ["run.log_every=100", "eval.episodes=0"] if workload.timed_from else []
    with tempfile.TemporaryDirectory() as folder:
        cache = {"TORCHINDUCTOR_CACHE_DIR": f"{folder}/cache"} if variant == COLD else {}
        with patch.dict(os.environ, cache):
            settings = [*workload.settings, *workload.variants[variant], *steady, f"run.steps={steps}"]
            run = dqnctl("train", *settings, "--out", f"{folder}/run")
        return steady_rate(run["run"], workload.timed_from) if workload.timed_from else steps / run["wall"]


def theirs(name, workload, program, threads):
    run = peer(program, name, threads, workload.steps, workload.timed_from)
    return run["steps_per_second"] if workload.timed_from else workload.steps / run["wall"]


def compare(name, workload, repeats, only):
    trial = (
        (workload.timed_from or 500) + min(2560, (workload.steps - workload.timed_from) // 2),
        workload.timed_from or 500,
    )
    threads = {program: best_threads(program, name, *trial) for program in workload.peers}
    if not workload.timed_from:
        ours(workload, "compiled", 100)  # fills the compiler's cache
    rates = defaultdict(list)
    for _ in range(repeats):
        for program in workload.peers:
            rates[program].append(theirs(name, workload, program, threads[program]))
        for variant in filter(lambda variant: only in (None, variant), workload.variants):
            rates[variant].append(ours(workload, variant, workload.steps))
    print(f"{name}, {'steady' if workload.timed_from else 'the whole command'}")
    medians = {side: median(own) for side, own in rates.items()}
    for side, rate in medians.items():
        ratios = "".join(
            f"{rate / medians[program]:7.2f}x {program}" for program in workload.peers if side not in threads
        )
        label = f"{side}, best with threads={threads[side]}" if side in threads else f"dqnctl, {side}"
        print(f"  {label:32}{rate:8,.0f} steps/s{workload.steps / rate:7.1f} s{ratios}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", default=list(WORKLOADS), help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", help="one variant of dqnctl, as it is printed")
    arguments = parser.parse_args()
    print(f"{hardware()}; medians of {arguments.repeats}")
    for name in arguments.workloads:
        compare(name, WORKLOADS[name], arguments.repeats, arguments.only)
