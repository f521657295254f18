"""What an actor and its chunks cost, on the tests' cluster of two nodes in network namespaces. Needs Linux."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from common import HERE, hardware

import dqnctl
from dqnctl.builder import build_agent
from dqnctl.distributed.cluster import joined
from dqnctl.planning.plan import plan_run
from dqnctl.planning.preflight import preflight

sys.path.append(str(HERE.parent / "tests"))
from nodes import ADDRESS, Cluster

STREAMS, CHUNKS = 16, 12


def measure(preset):
    from dqnctl.distributed.actor import CHUNK_STEPS
    from dqnctl.distributed.collector import RemoteCollector
    from dqnctl.training.loop import Loop

    never_learns = "memory.warmup=0 learner.train_every=1e6 memory.capacity=50_000"
    plan = preflight(plan_run(preset, [f"env.streams={STREAMS}", "run.device=cpu", *never_learns.split()]), Path()).plan
    parts, steps = build_agent(plan.config, plan.spaces), STREAMS * CHUNK_STEPS
    loop = Loop(plan.config, parts, RemoteCollector(plan, parts, 1, dqnctl.Watcher()), torch.device("cpu"))
    next(now for _, now in loop if now > 2 * steps)
    wall, processor = time.perf_counter(), time.process_time()
    next(now for _, now in loop if now > (2 + CHUNKS) * steps)
    wall, processor = (time.perf_counter() - wall) / CHUNKS, (time.process_time() - processor) / CHUNKS
    loop.collector.close()
    print(
        f"{preset}: an actor plays {steps / wall:,.0f} steps/s. A chunk of {steps} steps has "
        f"{steps * plan.spaces.row.itemsize / 1e6:.1f} MB of rows, and costs the learner {1000 * processor:.1f} ms of "
        f"processor time with one copy of the weights ({parts.weights.nbytes / 1e6:.0f} MB)."
    )


if __name__ == "__main__" and sys.argv[1:]:
    torch.set_num_threads(1)
    with joined(ADDRESS):
        for name in sys.argv[1:]:
            measure(name)
elif __name__ == "__main__":
    print(hardware(), flush=True)
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as private:
        cluster = Cluster(Path(home), private)
        cluster.add_node()
        inside = [*cluster.head.entering("--mount", "--pid"), sys.executable, Path(__file__).resolve(), "apex", "r2d2"]
        subprocess.run(inside, env=cluster.head.environment, check=False)
        cluster.close()
