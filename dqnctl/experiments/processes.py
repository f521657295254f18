"""Workers on this machine."""

import multiprocessing
import os
import signal
import sys
import threading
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
        self.size = max(1, min(runs, size or min(by_cores, machine.free_memory() // bytes_per_run(plan))))
        self._processes: dict[Connection, BaseProcess] = {}
        self._busy: dict[Connection, Job] = {}
        self._stop_reader, self._stop_writer = multiprocessing.Pipe(duplex=False)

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
                death = f"Its process died with status {process.exitcode}."
                kind, content = "error", None if self._stop_writer.closed else death
            reply = hear(self._busy.pop(pipe) if kind in ENDINGS else self._busy[pipe], (kind, content))
            if kind == "evaluated":
                with suppress(OSError):
                    pipe.send(reply)

    def stop(self) -> None:
        """Not by `terminate`, which on Windows would leave a run no chance to save."""
        self._stop_writer.close()

    def close(self) -> None:
        for pipe, process in self._processes.items():
            pipe.close()
            process.join()
        self._stop_writer.close()
        self._stop_reader.close()

    def _spawn(self) -> Connection:
        context, cores = multiprocessing.get_context("spawn"), machine.usable_cores() // self.size
        ours, theirs = context.Pipe()
        arguments = theirs, self._stop_reader, cores, user_code.trusted_here()
        self._processes[ours] = context.Process(target=_serve, args=arguments)
        self._processes[ours].start()
        theirs.close()
        return ours


def _serve(pipe: Connection, stop: Connection, cores: int, trusted: list[str]) -> None:
    """Carries out jobs. When the parent closes its end of `stop`, or dies, the run saves and stops."""

    def await_stop() -> None:
        wait([stop])
        signal.raise_signal(signal.SIGTERM)

    def send(message: Message) -> object:
        pipe.send(message)
        return pipe.recv() if message[0] == "evaluated" else None

    machine.keep_to_cores(cores)
    user_code.trust(trusted, remember=False)
    signal.signal(signal.SIGINT, lambda *_: os._exit(0))  # outside a run there is nothing to save
    threading.Thread(target=await_stop, daemon=True).start()
    with suppress(EOFError, OSError), redirect_stdout(sys.stderr):
        while True:
            job = pipe.recv()
            send(carry_out(job, Reporter(send, job)))
