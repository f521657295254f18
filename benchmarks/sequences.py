"""What a recurrent update costs, and how much of that goes into building its batch."""

import time
from statistics import median

import torch
from common import DEVICE, filled_loop, hardware

from dqnctl.backends.accelerated import Accelerated

WORKLOADS = {"r2d2-small": [], "drqn": [], "r2d2": ["env.streams=64", "memory.capacity=100_000"]}


def milliseconds(function, seconds=2):
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 8 or time.perf_counter() < deadline:
        started = time.perf_counter()
        function()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - started))
    return median(times[5:])  # the first calls set kernels and graphs up


def measure(preset, overrides):
    with filled_loop(preset, overrides, steps=10_000) as loop:
        uniforms = torch.rand(loop.config.learner.batch_size, dtype=torch.float64, device=DEVICE)
        sample = Accelerated(loop.parts.memory.sample, [uniforms], ["graph"], DEVICE, dict)
        update, batch = milliseconds(loop.update), milliseconds(lambda: sample.call(uniforms))
    print(f"{preset:12}update {update:8.2f} ms, its batch {batch:6.2f} ms ({batch / update:.1%})", flush=True)


if __name__ == "__main__":
    print(hardware())
    for workload in WORKLOADS.items():
        measure(*workload)
