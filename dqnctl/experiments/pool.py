"""Trains runs side by side, each in a worker process."""

import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from dqnctl import api
from dqnctl.config.layer import Layer, read_overrides
from dqnctl.config.presets import stack
from dqnctl.core import machine, user_code
from dqnctl.errors import InputError, RunError
from dqnctl.storage.folder import CHECKPOINT, holds_run
from dqnctl.training.plan import GIB, Plan, plan_settings
from dqnctl.training.progress import Interrupted, Progress, Result, Watcher
from dqnctl.training.signals import DeferredSignals

BYTES_PER_PROCESS = GIB // 2


@dataclass(eq=False)
class Job:
    """Starts a run from these settings or, if its folder holds one, goes on with it."""

    folder: Path
    values: dict[str, Any]
    overrides: list[str] = field(default_factory=list)
    # Filled in by the pool:
    progress: Progress | None = None
    result: Result | None = None
    error: str | None = None
    pruned_at: int | None = None


def jobs_that_fit(plan: Plan) -> int:
    by_memory = machine.usable_memory() // (plan.memory_bytes + BYTES_PER_PROCESS)
    return max(1, min(machine.usable_cores() // max(1, plan.config.env.workers), by_memory))


@dataclass
class Pool:
    size: int
    watcher: Watcher
    keeps_going: Callable[[Job, int, float], bool] = lambda job, step, mean: True  # asked at each evaluation
    stopped_by: str | None = None  # a signal, after which the running jobs saved and no other began

    def run(self, jobs: Iterator[Job], total: int) -> Iterator[Job]:
        """Yields each job as it ends. The next is taken only when a worker is free, so it may depend on those."""
        self._processes: dict[Connection, BaseProcess] = {}
        busy: dict[Connection, Job] = {}
        done = 0
        with DeferredSignals(patient=True) as signals:
            try:
                while True:
                    while not signals.received and len(busy) < self.size and (job := next(jobs, None)):
                        pipe = next((pipe for pipe in self._processes if pipe not in busy), None) or self._hire()
                        pipe.send(job)
                        busy[pipe] = job
                    self.watcher.tracked(
                        {job.folder: job.progress for job in busy.values() if job.progress}, done, total
                    )
                    if signals.received and not self.stopped_by:
                        self.stopped_by = signals.received
                        for pipe in busy:
                            self._processes[pipe].terminate()  # at which a run saves
                    if not busy:
                        return
                    ready = wait(list(busy), timeout=0.25)
                    for pipe in [pipe for pipe in busy if pipe in ready]:
                        if self._hear(pipe, busy[pipe], signalled=bool(signals.received)):
                            done += 1
                            yield busy.pop(pipe)
            finally:
                for pipe, process in self._processes.items():
                    pipe.close()
                    process.join()

    def _hire(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        self._processes[ours] = context.Process(target=_work, args=(theirs, self.size, user_code.trusted_here()))
        self._processes[ours].start()
        theirs.close()
        return ours

    def _hear(self, pipe: Connection, job: Job, signalled: bool) -> bool:
        """Whether the job has ended."""
        try:
            kind, content = pipe.recv()
        except (EOFError, OSError):
            process = self._processes.pop(pipe)
            process.join()
            job.error = None if signalled else f"Its process died with status {process.exitcode}."
            return True
        if kind == "evaluated":
            with suppress(OSError):
                pipe.send(self.keeps_going(job, *content))
        elif kind == "warning":
            self.watcher.warn(f"{job.folder}: {content}")
        else:
            setattr(job, kind, content)
        return kind in ("result", "error", "pruned_at")


class _Pruned(Exception):
    pass


class _Reporter(Watcher):
    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def warn(self, message: str) -> None:
        self._pipe.send(("warning", message))

    def logged(self, progress: Progress) -> None:
        self._pipe.send(("progress", progress))

    def evaluated(self, step: int, mean: float) -> None:
        self._pipe.send(("evaluated", (step, mean)))
        if not self._pipe.recv():
            raise _Pruned(step)


def _work(pipe: Connection, sharers: int, trusted: list[str]) -> None:
    """If the parent dies, the next message fails, and the run saves and stops as for any exception."""
    machine.share_cores(sharers)
    user_code.trust(trusted, remember=False)
    signal.signal(signal.SIGINT, lambda *_: os._exit(0))  # outside a run there is nothing to save
    with suppress(EOFError, OSError), redirect_stdout(sys.stderr):
        while True:
            pipe.send(_outcome(pipe.recv(), _Reporter(pipe)))


def _outcome(job: Job, watcher: Watcher) -> tuple[str, Any]:
    try:
        if holds_run(job.folder):
            if not (job.folder / CHECKPOINT).exists():
                return "error", "It has kept only its weights, and cannot go on."
            return "result", api.resume(job.folder, job.overrides, watcher=watcher)
        settings = stack([Layer(str(job.folder), job.values, own=False), read_overrides(job.overrides)])
        return "result", api.start(plan_settings(settings), job.folder.name, job.folder, watcher)
    except Interrupted as interruption:
        return "result", interruption.result
    except _Pruned as pruned:
        return "pruned_at", pruned.args[0]
    except (InputError, RunError) as error:
        return "error", str(error)
    except Exception as error:
        lines = traceback.format_exception(type(error), error, user_code.their_traceback(error) or error.__traceback__)
        return "error", "".join(lines).rstrip()
