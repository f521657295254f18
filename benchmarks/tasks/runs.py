"""Trains and scores one run, of dqnctl or of a peer."""

import csv
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import dqnctl
from tasks.catalog import TASKS
from tasks.scale import scale_of
from tasks.task import FOLDER
from tasks.units import UNITS

BARE = FOLDER.parent / "bare.yaml"
PEER = (FOLDER.parents[1] / ".venv-peers/bin/python", FOLDER.parent / "peers/run_sb3_suite.py")
PEERS = ("sb3-ppo", "sb3-dqn")


class Case(NamedTuple):
    task: str
    seed: int
    units: str | None
    overrides: list[str]


def run_dqnctl(case, in_process):
    task = TASKS[case.task]
    settings = [*task.settings(UNITS.get(case.units)), f"run.seed={case.seed}", *case.overrides]
    with TemporaryDirectory() as folder:
        run = Path(folder, "run")
        with timed() as times:
            if in_process:
                dqnctl.train(BARE, settings, out=run)
            else:
                command(sys.executable, "-m", "dqnctl", "train", BARE, *settings, "--out", run)
        last, best = (
            dqnctl.evaluate(dqnctl.load(weights), task.episodes) for weights in (run / "last.safetensors", run)
        )
        evaluations = table(run / "evals.csv")
    scale = scale_of(case.task, [episode.seed for episode in last.episodes])
    curve = [[int(row["step"]), scale.score(float(row["mean"]))] for row in evaluations]
    scores = {"last": scale.score(last.mean), "best": scale.score(best.mean), "return": last.mean}
    return scores | times | {"in_process": in_process, "curve": curve}


def run_peer(case, peer, seconds):
    seeds = episode_seeds(TASKS[case.task].episodes)
    order = {"peer": peer, "task": case.task, "seed": case.seed, "units": case.units, "seconds": seconds}
    outcome = json.loads(command(*PEER, text=json.dumps(order | {"episode_seeds": seeds})).splitlines()[-1])
    mean = fmean(outcome.pop("returns"))
    return {"last": scale_of(case.task, seeds).score(mean), "return": mean, **outcome}


@cache
def episode_seeds(count):
    """Those that dqnctl evaluates on. They are the same for every env and agent, so a brief run can tell."""
    with TemporaryDirectory() as folder:
        result = dqnctl.train(BARE, ["run.steps=300", "memory.warmup=100"], out=Path(folder, "run"))
        agent = dqnctl.load(result.run, ["eval.max_steps=1"])
        return [episode.seed for episode in dqnctl.evaluate(agent, count).episodes]


def command(*words, text=""):
    finished = subprocess.run(words, input=text, capture_output=True, text=True)
    if finished.returncode:
        raise RuntimeError(finished.stderr.strip()[-2000:] or f"exit status {finished.returncode}")
    return finished.stdout


def table(path):
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


@contextmanager
def timed():
    """Fills a dict with the wall time and the CPU time, that of child processes included."""
    times, started, used = {}, time.perf_counter(), sum(os.times()[:4])
    yield times
    times.update(seconds=round(time.perf_counter() - started, 2), cpu_seconds=round(sum(os.times()[:4]) - used, 2))
