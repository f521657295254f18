"""Workers on a cluster. Each job is a Ray task, which trains in a temporary folder and sends back what it saves."""

import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray

from dqnctl.checkpointing.header import read_header
from dqnctl.core import machine, user_code
from dqnctl.core.folder import CHECKPOINT, holds_run, locked, refuse_used
from dqnctl.core.progress import Progress, Result
from dqnctl.distributed.code_bundle import CodeBundle
from dqnctl.distributed.exchange import open_exchange
from dqnctl.distributed.mirror import File, Receiver, Sender
from dqnctl.errors import InputError
from dqnctl.planning.continuation import finished, plan_continuation
from dqnctl.planning.plan import GIB, Plan
from dqnctl.training.jobs import Job, Message, Reporter, RunJob, bytes_per_run

MAX_ATTEMPTS = 3
SECONDS_BETWEEN_REPORTS = 0.5


@dataclass
class _Task:
    job: Job
    attempt: int
    outgoing: Iterator[File]
    incoming: Receiver
    lock: ExitStack = field(default_factory=ExitStack)
    outcome: Any = None
    has_begun: bool = False


class Tasks:
    def __init__(self, plan: Plan, size: int | None, runs: int, run_job: RunJob) -> None:
        self._run_job = run_job
        self._needs, room = _needs(plan)
        self.size = max(1, min(runs, size or room))
        self._exchange = open_exchange(self.size)
        self._next_message = self._exchange.take.remote()
        self._tasks: dict[int, _Task] = {}
        self._numbers, self._stopping = count(), False
        self._pending: list[tuple[Job, Message]] = []

    def start(self, job: Job, attempt: int = 1) -> None:
        task = _Task(job, attempt, iter(()), Receiver(job.folder))
        try:
            references = job.settings().config.code
            if (path := job.folder / CHECKPOINT).exists():
                header = read_header(path)
                config = plan_continuation(path, header, job.overrides, trust_code=False).config
                if result := finished(job.folder, header, config):  # so no worker is needed
                    return self._pending.append((job, ("result", result)))
                references = config.code
            if holds_run(job.folder):
                task.lock.enter_context(locked(job.folder))
                task.outgoing = Sender(job.folder).changes()
            else:
                refuse_used(job.folder)
            bundle, number = CodeBundle.of(references), next(self._numbers)
        except InputError as error:
            task.lock.close()
            return self._pending.append((job, ("error", str(error))))
        channel = _Channel(self._exchange, number)
        remote = _train.options(**self._needs).remote
        task.outcome = remote(self._run_job, _on_assigned_gpu(job), bundle, channel, self._needs, sys.argv)
        self._tasks[number] = task
        return None

    def listen(self, hear: Callable[[Job, Message], object]) -> None:
        outcomes = {task.outcome: number for number, task in self._tasks.items()}
        for ready in ray.wait([*outcomes, self._next_message], timeout=0 if self._pending else 0.25)[0]:
            if ready in outcomes:
                self._conclude(self._tasks.pop(outcomes[ready]))
                continue
            number, message = ray.get(ready)
            self._next_message = self._exchange.take.remote()
            if task := self._tasks.get(number):
                self._exchange.reply.remote(number, self._reply(task, message, hear))
        while self._pending:
            hear(*self._pending.pop(0))

    def stop(self) -> None:
        """Those that have begun hear of it at their next report."""
        self._stopping = True
        for task in self._tasks.values():
            if not task.has_begun:
                ray.cancel(task.outcome, force=True)

    def close(self) -> None:
        for task in self._tasks.values():
            ray.cancel(task.outcome, force=True)
            task.incoming.discard()
            task.lock.close()

    def _reply(self, task: _Task, message: Message, hear: Callable[[Job, Message], object]) -> object:
        task.has_begun = True
        match message:
            case "fetch", _:
                return next(task.outgoing, None)
            case "file", (name, content):
                task.incoming.add(name, content)
            case "commit", present:
                is_new = not holds_run(task.job.folder)
                task.incoming.commit(present)
                if is_new and present:
                    task.lock.enter_context(locked(task.job.folder))
            case "progress", _:
                return hear(task.job, message) and not self._stopping
            case _:
                return hear(task.job, message)
        return None

    def _conclude(self, task: _Task) -> None:
        task.incoming.discard()
        task.lock.close()
        try:
            ending = ray.get(task.outcome)
        except ray.exceptions.RayError as error:
            if self._stopping:
                ending = "error", None
            elif isinstance(error, ray.exceptions.RayTaskError) or task.attempt == MAX_ATTEMPTS:
                ending = "error", str(error)
            else:
                whence = "its last checkpoint" if holds_run(task.job.folder) else "the start"
                self._pending.append((task.job, ("warning", f"Its worker was lost. It goes on from {whence}.")))
                return self.start(task.job, task.attempt + 1)
        return self._pending.append((task.job, ending))


def _needs(plan: Plan) -> tuple[dict[str, int], int]:
    """What each run reserves, and how many such runs the cluster has room for."""
    run, nodes = plan.config.run, [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cores_per_gpu = [int(node.get("CPU", 0) // node["GPU"]) for node in nodes if node.get("GPU")]
    gpus = run.device.startswith("cuda") or bool(run.device == "auto" and plan.spaces.has_image and cores_per_gpu)
    threads = run.threads if run.threads != "auto" else min(cores_per_gpu, default=1) if gpus else 1
    needs = {"CPU": max(1, threads, plan.config.env.workers), "GPU": int(gpus), "memory": bytes_per_run(plan)}
    if not (room := sum(min(int(node.get(name, 0) // n) for name, n in needs.items() if n) for node in nodes)):
        raise InputError(
            f"A run needs {needs['CPU']} cores, {needs['GPU']} GPUs and {needs['memory'] / GIB:,.1f} GiB of memory, "
            "and no node of the cluster offers that. Lower run.threads or memory.capacity, or set run.device=auto."
        )
    return {"num_cpus": needs["CPU"], "num_gpus": needs["GPU"], "memory": needs["memory"]}, room


def _on_assigned_gpu(job: Job) -> Job:
    """Ray picks a task's GPU and hides the others, so there is no `cuda:1` on a worker."""
    is_numbered = job.settings().config.run.device.startswith("cuda:")
    return replace(job, overrides=[*job.overrides, "run.device=cuda"]) if is_numbered else job


@dataclass
class _Channel:
    exchange: Any
    number: int

    def __call__(self, message: Message) -> Any:
        return ray.get(self.exchange.ask.remote(self.number, message))


class _RemoteReporter(Reporter):
    def __init__(self, channel: _Channel, job: Job) -> None:
        super().__init__(channel, job)
        self._sender, self._reported_at = Sender(job.folder), -math.inf
        self._sender.changed()  # the driver has what came from there

    def logged(self, progress: Progress) -> None:
        if time.monotonic() - self._reported_at >= SECONDS_BETWEEN_REPORTS:
            self._reported_at = time.monotonic()
            if not self._send(("progress", progress)):
                signal.raise_signal(signal.SIGTERM)

    def saved(self) -> None:
        """Weights without a checkpoint wait for the end. Until then, a lost run can simply begin again."""
        if CHECKPOINT in self._sender.names():
            self.deliver()

    def deliver(self) -> None:
        for file in self._sender.changes():
            self._send(("file", file))
        self._send(("commit", self._sender.names()))


@ray.remote(max_retries=0)
def _train(
    run_job: RunJob, job: Job, bundle: CodeBundle, channel: _Channel, needs: dict[str, int], command: list[str]
) -> Message:
    sys.argv = command  # for run.json
    machine.keep_to_cores(needs["num_cpus"])
    if not needs["num_gpus"]:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with TemporaryDirectory(prefix="dqnctl-") as scratch:
        folder = Path(scratch, "run")
        try:
            bundle.unpack(Path(scratch))
            receiver, names = Receiver(folder), []
            while file := channel(("fetch", None)):
                receiver.add(*file)
                names.append(file[0])
            receiver.commit(names)
        except Exception as error:
            return "error", user_code.explained(error)
        here = replace(job, folder=folder)
        reporter = _RemoteReporter(channel, here)
        kind, content = run_job(here, reporter)
        reporter.deliver()
    if isinstance(content, Result):
        return kind, replace(content, run=job.folder)
    return kind, content.replace(str(folder), str(job.folder)) if isinstance(content, str) else content
