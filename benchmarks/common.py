"""Runs dqnctl and its peers as separate processes."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path

import torch

from dqnctl import Watcher
from dqnctl.backends.torch_settings import has_bfloat16
from dqnctl.core.machine import processor, usable_cores
from dqnctl.planning.plan import plan_run
from dqnctl.planning.preflight import preflight
from dqnctl.training.assembly import assemble, env_collector

HERE = Path(__file__).parent
CARTPOLE = str(HERE / "plain-cartpole.yaml")
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
BFLOAT16 = has_bfloat16(DEVICE)
PEER_PYTHON = os.environ.get("PEER_PYTHON", HERE.parent / ".venv-peers/bin/python")


def timed_json(*command):
    """What a command printed, with its wall time and its peak memory in bytes."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as said:
        process = subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, stderr=said, text=True)
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            said.seek(0)
            sys.exit(said.read())
    return json.loads(printed.splitlines()[-1]) | {"wall": time.perf_counter() - started, "peak": usage.ru_maxrss << 10}


def dqnctl(*arguments):
    return timed_json(sys.executable, "-m", "dqnctl", *arguments, "--json")


def peer(name, *arguments):
    return timed_json(PEER_PYTHON, HERE / f"peers/run_{name}.py", *arguments)


def steady_rate(run, timed_from):
    """Steps per second from a step to the end of a run, logging included."""
    with (Path(run) / "metrics.csv").open() as file:
        first, *_, last = (row for row in csv.DictReader(file) if int(row["step"]) >= timed_from)
    return (int(last["step"]) - int(first["step"])) / (float(last["seconds"]) - float(first["seconds"]))


@contextmanager
def filled_loop(preset, overrides, steps):
    """A loop in this process, set up as `train` does it, after so many steps of warm-up."""
    checked = preflight(plan_run(preset, ["run.compile=false", *overrides, f"memory.warmup={steps}"]), Path())
    with ExitStack() as stack:
        loop = assemble(checked, None, stack, Watcher(), env_collector)
        next(now for _, now in loop if now >= steps)
        yield loop


def best_threads(name, workload, *trial):
    """Of one thread and all cores, the better in a short trial. With a GPU, a peer's threads have nothing to do."""
    if DEVICE.type == "cuda":
        return 1
    return max({1, usable_cores()}, key=lambda threads: peer(name, workload, threads, *trial)["steps_per_second"])


def hardware():
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    bfloat16 = "with" if BFLOAT16 else "without"
    return f"{processor()}, {usable_cores()} cores, {gpu}, {bfloat16} bfloat16; torch {version('torch')}"
