import csv
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import dqnctl
from dqnctl.backends.inductor import traced
from dqnctl.builder import build_agent
from dqnctl.checkpointing.tensors import CheckpointReader
from dqnctl.planning.plan import plan_run, settled
from dqnctl.training.assembly import accelerate, env_collector
from dqnctl.training.loop import Loop

ROOT = Path(__file__).parents[1]
CPU = torch.device("cpu")


def cli(*arguments, status=0, theirs=False, **options):
    command = [sys.executable, "-m", "dqnctl", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stderr
    assert theirs or "Traceback" not in done.stderr
    return done


def schedule(key, start, end, steps=200):
    return f"{key}.start={start} {key}.end={end} {key}.steps={steps}"


def table(result, name):
    with (result.run / f"{name}.csv").open() as file:
        return [{key: float(value) if value else None for key, value in row.items()} for row in csv.DictReader(file)]


def last_agent(result):
    return dqnctl.load(result.run / "last.safetensors")


def same_weights(first, second):
    first, second = (load_file(result.run / "last.safetensors") for result in (first, second))
    return all(torch.equal(first[name], second[name]) for name in first)


def shrunk(preset, steps=240):
    """Overrides that make any preset quick, with a replay storage that wraps and episodes that end."""
    config = plan_run(preset).config
    settings = {
        "run.steps": steps,
        "env.streams": min(config.env.streams, 3),
        "env.max_episode_steps": 35,
        "memory.capacity": 180,
        "learner.batch_size": min(config.learner.batch_size, 4),
        "eval.episodes": 1,
        "eval.every": 100,
        "eval.max_steps": 9,
    }
    if config.memory.replays:
        settings |= {"memory.warmup": min(config.memory.warmup, 60), "learner.train_every": 12, "learner.updates": 1}
    if config.memory.sequence:
        settings |= {"memory.sequence.length": 6, "memory.sequence.overlap": 2, "memory.sequence.burn_in": 3}
    if config.learner.target.type == "hard":
        settings["learner.target.every"] = 50
    if config.env.id.startswith("ALE"):
        settings["env.atari.reseed_every"] = 40
    return [f"{key}={value}" for key, value in settings.items()]


def same_state(first, second):
    """Whether two run folders' checkpoints and training episodes are equal, bit for bit."""
    first_state, second_state = (
        CheckpointReader(Path(run) / "state/checkpoint.safetensors") for run in (first, second)
    )
    assert set(first_state.names) == set(second_state.names)
    differing = [n for n in first_state.names if not torch.equal(first_state.tensor(n), second_state.tensor(n))]
    assert differing == []
    first_rows, second_rows = (
        [line.split(",")[:4] for line in (Path(run) / "episodes.csv").read_text().splitlines()]
        for run in (first, second)
    )
    assert first_rows == second_rows
    return True


class StopAt(dqnctl.Watcher):
    """Presses Ctrl-C at the first row of metrics from this step on."""

    def __init__(self, step):
        self.step = step

    def logged(self, progress):
        if progress.steps >= self.step:
            signal.raise_signal(signal.SIGINT)


class Notes(dqnctl.Watcher):
    text = ""

    def note(self, message):
        self.text += message + "\n"


def interrupted(preset, overrides, out, step):
    with pytest.raises(dqnctl.Interrupted) as stop:
        dqnctl.train(preset, overrides, out, StopAt(step))
    return stop.value.result


def make_loop(preset, overrides="", device=CPU, memory_device=CPU):
    plan = plan_run(preset, overrides.split())
    plan = replace(plan, config=settled(plan.config, plan.factory.traits))
    torch.manual_seed(0)  # for the user's modules, as a run does it
    parts = build_agent(plan.config, plan.spaces, device, memory_device)
    loop = Loop(plan.config, parts, env_collector(plan, parts), memory_device)
    accelerate(loop, Strict())
    return loop


class Strict(dqnctl.Watcher):
    def warn(self, message):
        raise AssertionError(message)


def replay_traces(monkeypatch):
    """From now on, run.compile=true runs one trace of each traceable function over and over, as it is."""
    monkeypatch.setattr(
        "dqnctl.backends.inductor.traced", lambda function, *examples, compile: traced(function, *examples)
    )


def run_loop(loop, steps):
    next(now for _, now in loop if now >= steps)
    return loop
