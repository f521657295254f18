"""What default checkpoints cost a run, and how fast a million-step Atari memory loads. Needs Linux and 8 GiB."""

import os
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from common import CARTPOLE, filled_loop, hardware

import dqnctl
from dqnctl.checkpointing.checkpoints import Checkpoints
from dqnctl.checkpointing.header import Header, TrainState
from dqnctl.checkpointing.tensors import CheckpointReader
from dqnctl.core.folder import CHECKPOINT
from dqnctl.training.checkpointer import Checkpointer
from dqnctl.training.snapshot import edits

RUNS = {CARTPOLE: [], "dqn-paper": ["run.steps=70_000", "memory.warmup=10_000", "eval.episodes=0"]}


def timed(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def share_of_a_run(preset, overrides):
    save_all, spent = Checkpointer.save_all, []
    Checkpointer.save_all = lambda *arguments: spent.append(timed(save_all, *arguments))
    with tempfile.TemporaryDirectory(dir=".") as out:
        seconds = dqnctl.train(preset, overrides, out).seconds
    Checkpointer.save_all = save_all
    print(f"{preset}: {len(spent)} checkpoints took {sum(spent):.2f} of {seconds:.0f} s ({sum(spent) / seconds:.1%})")


def forget(files):
    """Drops them from the system's cache, so that they have to come from the disk."""
    for path in files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_all(files):
    buffer = bytearray(8 << 20)
    for path in files:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def peak():
    return f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB"


def save_full_memory(folder):
    with filled_loop("dqn-paper", ["run.device=cpu"], steps=1000) as loop:
        rows, streams, *_ = loop.newest
        rows = rows.copy()
        rows["input0"] = np.random.default_rng(0).integers(256, size=rows["input0"].shape)
        for _ in range(1_000_000):
            loop.parts.memory.append(rows, streams)
        print(f"A full memory: {peak()}")
        header = Header(loop.now, {}, loop.collector.envs.spaces, train_state=TrainState({}, [], {}))
        print(f"  saved in {timed(Checkpoints().write, folder, header, loop.state(), edits(loop)):.1f} s, {peak()}")


def load_full_memory(folder):
    files = list(folder.glob("state/*"))
    forget(files)
    reading = timed(read_all, files)
    with filled_loop("dqn-paper", ["run.device=cpu"], steps=0) as loop:
        forget(files)
        loading = timed(CheckpointReader(folder / CHECKPOINT).copy_into, loop.state(), edits(loop))
    print(f"  its files read in {reading:.1f} s, and loaded in {loading:.1f} s ({loading / reading:.2f}x), {peak()}")


if __name__ == "__main__":
    print(hardware())
    with tempfile.TemporaryDirectory(dir=".") as name:
        Path(name, "state").mkdir()
        save_full_memory(Path(name))
        for _ in range(3):
            load_full_memory(Path(name))
    for run in RUNS.items():
        share_of_a_run(*run)
