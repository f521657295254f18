import csv
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file

import dqnctl
from dqnctl.builder import build_agent
from dqnctl.training.loop import Loop
from dqnctl.training.plan import plan_run, settled

ROOT = Path(__file__).parents[1]
CPU = torch.device("cpu")


def cli(*arguments, status=0, **options):
    command = [sys.executable, "-m", "dqnctl", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def ramp(key, start, end, steps=200):
    return f"{key}.start={start} {key}.end={end} {key}.steps={steps}"


def table(result, name):
    with (result.run / f"{name}.csv").open() as file:
        return [{key: float(value) if value else None for key, value in row.items()} for row in csv.DictReader(file)]


def last_agent(result):
    return dqnctl.load(result.run / "last.safetensors")


def same_weights(first, second):
    first, second = (load_file(result.run / "last.safetensors") for result in (first, second))
    return all(torch.equal(first[name], second[name]) for name in first)


def make_loop(preset, overrides="", device=CPU, memory_device=CPU):
    plan = plan_run(preset, overrides.split())
    plan = replace(plan, config=settled(plan.config, plan.spaces.has_image))
    parts = build_agent(plan.config, plan.spaces, device, memory_device)
    return Loop(plan.config, parts, plan.source.streams(plan.config.env.streams), memory_device)


def run_loop(loop, steps):
    next(now for _, now in loop if now >= steps)
    return loop
