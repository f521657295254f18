"""Workers on this machine."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from dqnctl.core import machine, user_code
from dqnctl.experiments.worker import carry_out
from dqnctl.planning.plan import Plan
from dqnctl.training.jobs import ENDINGS, Job, Message, Reporter, bytes_per_run


class Processes:
    def __init__(self, plan: Plan, size: int | None, runs: int) -> None:
        by_cores = machine.usable_cores() // max(1, plan.config.env.workers)
        self.size = max(1, min(runs, size or min(by_cores, machine.usable_memory() // bytes_per_run(plan))))
        self._processes: dict[Connection, BaseProcess] = {}
        self._busy: dict[Connection, Job] = {}
        self._stopping = False

    def start(self, job: Job) -> None:
        pipe = next((pipe for pipe in self._processes if pipe not in self._busy), None) or self._spawn()
        pipe.send(job)
        self._busy[pipe] = job

    def listen(self, hear: Callable[[Job, Message], object]) -> None:
        ready = wait(list(self._busy), timeout=0.25)
        for pipe in [pipe for pipe in self._busy if pipe in ready]:
            try:
                kind, content = pipe.recv()
            except (EOFError, OSError):
                process = self._processes.pop(pipe)
                process.join()
                kind, content = "error", None if self._stopping else f"Its process died with status {process.exitcode}."
            reply = hear(self._busy.pop(pipe) if kind in ENDINGS else self._busy[pipe], (kind, content))
            if kind == "evaluated":
                with suppress(OSError):
                    pipe.send(reply)

    def stop(self) -> None:
        self._stopping = True
        for pipe in self._busy:
            self._processes[pipe].terminate()  # at which a run saves

    def close(self) -> None:
        for pipe, process in self._processes.items():
            pipe.close()
            process.join()

    def _spawn(self) -> Connection:
        context, cores = multiprocessing.get_context("spawn"), machine.usable_cores() // self.size
        ours, theirs = context.Pipe()
        self._processes[ours] = context.Process(target=_work, args=(theirs, cores, user_code.trusted_here()))
        self._processes[ours].start()
        theirs.close()
        return ours


def _work(pipe: Connection, cores: int, trusted: list[str]) -> None:
    """If the parent dies, the next message fails, and the run saves and stops as for any exception."""

    def send(message: Message) -> object:
        pipe.send(message)
        return pipe.recv() if message[0] == "evaluated" else None

    machine.keep_to_cores(cores)
    user_code.trust(trusted, remember=False)
    signal.signal(signal.SIGINT, lambda *_: os._exit(0))  # outside a run there is nothing to save
    with suppress(EOFError, OSError), redirect_stdout(sys.stderr):
        while True:
            send(carry_out(pipe.recv(), Reporter(send)))
