"""Runs dqnctl and its peers as separate processes."""

import csv
import json
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import torch

from dqnctl.core.machine import processor, usable_cores
from dqnctl.training.hardware import choose_device, has_bfloat16

HERE = Path(__file__).parent
DEVICE = choose_device("auto")
BFLOAT16 = has_bfloat16(DEVICE)
PEER_PYTHON = HERE.parent / ".venv-peers/bin/python"


def timed_json(*command):
    """What a command printed, with its wall time."""
    started = time.perf_counter()
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1]) | {"wall": time.perf_counter() - started}


def dqnctl(*arguments):
    return timed_json(sys.executable, "-m", "dqnctl", *arguments, "--json")


def peer(name, *arguments):
    return timed_json(PEER_PYTHON, HERE / f"peers/run_{name}.py", *arguments)


def steady_rate(run, timed_from):
    """Steps per second from a step to the end of a run, logging included."""
    with (Path(run) / "metrics.csv").open() as file:
        first, *_, last = (row for row in csv.DictReader(file) if int(row["step"]) >= timed_from)
    return (int(last["step"]) - int(first["step"])) / (float(last["seconds"]) - float(first["seconds"]))


def thread_counts():
    """A peer is timed at the better of these."""
    return sorted({1, usable_cores()})


def hardware():
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    bfloat16 = "with" if BFLOAT16 else "without"
    return f"{processor()}, {usable_cores()} cores, {gpu}, {bfloat16} bfloat16; torch {version('torch')}"
