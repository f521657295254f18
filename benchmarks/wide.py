"""Every part and every command, at a usual size and at ten times that."""

import itertools
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from common import CARTPOLE, filled_loop, hardware
from common import dqnctl as command

import dqnctl
from dqnctl.experiments.report import report
from dqnctl.experiments.tuning import tune

RULES = ("apex", "softmax", "ucb1", "ucb1_tuned", "ucb_v", "kl_ucb", "thompson_beta", "thompson_gaussian")
PARTS = {  # each group with the two sizes of what it could grow with
    ("memory.capacity", 30_000): [f"memory.type={name}" for name in ("uniform", "proportional", "rank", "greedy")],
    ("learner.batch_size", 128): [f"network.head={name}" for name in ("scalar", "categorical", "quantile")],
    ("env.streams", 8): [f"policy={name}" for name in ("epsilon_greedy", *RULES)],
}
NAMES = (f"out{number}" for number in itertools.count())


def microseconds_per_step(part, key, size):
    warmup = size if key == "memory.capacity" else 1000  # so that the replay storage is full
    with filled_loop("dqn-cartpole", [part, f"{key}={size}", "run.compile=false", "run.steps=1e7"], warmup) as loop:
        first = next(now for _, now in loop if now > warmup + 200)
        started = time.perf_counter()
        last = next(now for _, now in loop if time.perf_counter() > started + 0.7)
        return 1e6 * (time.perf_counter() - started) / (last - first)


def commands(scale):
    """Each as its words, and as a call."""
    steps, run, group = 10_000 * scale, f"run{scale}", f"group{scale}"
    size = [f"run.steps={steps}", f"memory.capacity={steps}", "eval.every=null", "run.compile=false"]
    dqnctl.train(CARTPOLE, size, run)
    for seed in range(10 * scale):
        shutil.copytree("run1", f"{group}/seed-{seed}")
    search = ["search.yaml", "run.steps=1500"]
    for name in ("a", "b"):
        shutil.copytree(run, f"{run}{name}")
    more, agent = f"run.steps={steps + 100}", dqnctl.load("solved")

    def out(suffix=""):
        return next(NAMES) + suffix

    return {
        "train (steps)": ([CARTPOLE, *size, "--out", out()], lambda: dqnctl.train(CARTPOLE, size, out())),
        "load (capacity)": ([f"{run}a", more], lambda: dqnctl.resume(f"{run}b", [more])),
        "eval (episodes)": (["solved", "--episodes", 50 * scale], lambda: dqnctl.evaluate(agent, 50 * scale)),
        "animate (steps)": (
            ["solved", "--max-steps", 50 * scale, "--out", out(".gif")],
            lambda: dqnctl.animate(dqnctl.load("solved", [f"eval.max_steps={50 * scale}"]), out(".gif")),
        ),
        "save (capacity)": (
            [run, "--with-memory", "--out", out(".safetensors")],
            lambda: dqnctl.save(run, out(".safetensors"), with_memory=True),
        ),
        "info (capacity)": ([run], lambda: dqnctl.info(run)),
        "plot (runs)": ([group, "--out", out(".png")], lambda: dqnctl.plot(group, out(".png"))),
        "report (runs)": ([group], lambda: report([Path(group)])),
        "tune (trials)": (
            [*search, "--trials", 3 * scale, "--out", out()],
            lambda: tune(search[0], search[1:], 3 * scale, out()),
        ),
    }


def seconds(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def time_parts():
    for (key, size), parts in PARTS.items():
        print(f"Microseconds per step, with {key} {size:,} and {10 * size:,}")
        for part in parts:
            usual, large = (microseconds_per_step(part, key, scale * size) for scale in (1, 10))
            print(f"  {part:28}{usual:8.0f}{large:8.0f}", flush=True)


def time_commands():
    Path("search.yaml").write_text(f"extends: {CARTPOLE}\n" + "tune: {space: {learner.gamma: {low: 0.9, high: 0.99}}}")
    dqnctl.train(CARTPOLE, [], "solved")
    usual, large = commands(1), commands(10)
    print("Seconds for the command, usual and ten times; then for the API")
    for name in usual:
        times = [command(name.split()[0], *workloads[name][0])["wall"] for workloads in (usual, large)]
        times += [seconds(workloads[name][1]) for workloads in (usual, large)]
        print(f"  {name:28}{''.join(f'{value:8.2f}' for value in times)}", flush=True)


if __name__ == "__main__":
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for half in sys.argv[1:] or ("parts", "commands"):
            {"parts": time_parts, "commands": time_commands}[half]()
