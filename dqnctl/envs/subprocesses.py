"""Shares the streams of a plain env among worker processes."""

import multiprocessing
import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper
from numpy.typing import NDArray

from dqnctl.core import user_code
from dqnctl.core.seeds import derive_seed, seed_globally
from dqnctl.core.spaces import Rows, Spaces
from dqnctl.envs.sync import Report, SyncEnvs
from dqnctl.envs.vector import ResetState
from dqnctl.errors import RunError

SECONDS_TO_CLOSE = 5
# These are for the parent, which saves the run and then closes its workers.
PARENT_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class SubprocessEnvs:
    """Does what `SyncEnvs` does. Of n workers, worker i has the streams i, i + n, i + 2n and so on.

    With `overlap`, the envs step from `send` on. Without it they wait for `receive`, so their states can be read.
    """

    def __init__(
        self,
        make: Callable[[], gymnasium.Env[Any, Any]],
        spaces: Spaces,
        rows: Rows,
        points: NDArray[np.float64],
        workers: int,
        overlap: bool,
    ) -> None:
        self._points, self._count, self._overlap = points, workers, overlap
        self._rows = rows[[*spaces.input_fields, "mask", "reward", "terminal", "last"]]
        self._row = spaces.row
        self._pipes: list[Any] = []
        self._processes: list[Any] = []
        context = multiprocessing.get_context("spawn")  # a fork could hang in torch's threads, which it inherits dead
        for first in range(workers):
            ours, theirs = context.Pipe()
            setup = pickle.dumps((CloudpickleWrapper(make), spaces, len(rows[first::workers])))
            process = context.Process(target=_work, args=(theirs, setup), daemon=True)
            with _signals_blocked():
                process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)
        try:
            self._replies()
        except RunError:
            self.close()
            raise RunError(
                "A worker process died as it started. A script that uses env.workers must train below "
                '`if __name__ == "__main__":`.'
            ) from None

    def reset(self, reset_states: Mapping[int, ResetState]) -> Report:
        count = self._count
        shares = [{s // count: x for s, x in reset_states.items() if s % count == first} for first in range(count)]
        self._request("reset", shares)
        return self._gather()

    def send(self, actions: Sequence[int], active: Sequence[int]) -> None:
        count, everyone = self._count, len(active) == len(self._points)
        self._orders = [
            (actions[first::count], None if everyone else [s // count for s in active if s % count == first])
            for first in range(count)
        ]
        if self._overlap:
            self._request("step", self._orders)

    def receive(self) -> Report:
        if not self._overlap:
            self._request("step", self._orders)
        return self._gather()

    def info(self, stream: int) -> dict[str, float]:
        index, worker = divmod(stream, self._count)
        self._request("info", [index if first == worker else None for first in range(self._count)])
        return self._replies()[worker]

    def states(self) -> list[Any]:
        self._request("states", [None] * self._count)
        shares = self._replies()
        return [shares[stream % self._count][stream // self._count] for stream in range(len(self._points))]

    def load_states(self, states: Sequence[Any]) -> Report:
        self._request("load_states", [states[first :: self._count] for first in range(self._count)])
        return self._gather()

    def close(self) -> None:
        """Lets the envs close themselves, but waits for none that hangs."""
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            process.join(SECONDS_TO_CLOSE)
            process.kill()

    def _request(self, name: str, arguments: Sequence[Any]) -> None:
        for pipe, argument in zip(self._pipes, arguments, strict=True):
            with suppress(OSError):  # a dead worker, which `_replies` reports
                pipe.send((name, argument))

    def _replies(self) -> list[Any]:
        try:
            replies = [pipe.recv() for pipe in self._pipes]
        except (EOFError, OSError):
            raise RunError("A worker process died. Try env.workers=0, to see why.") from None
        for reply in replies:
            if isinstance(reply, str):
                raise RunError(f"The env failed in a worker process:\n{reply}")
        return replies

    def _gather(self) -> Report:
        whole, count = Report({}, {}, {}), self._count
        for first, (rows, points, report) in enumerate(self._replies()):
            self._rows[first::count] = np.frombuffer(rows, self._row).view(self._rows.dtype)
            self._points[first::count] = np.frombuffer(points)
            for by_stream, by_index in zip(whole, report or (), strict=False):
                by_stream.update({first + index * count: value for index, value in by_index.items()})  # type: ignore[attr-defined]
        return whole


class _Worker:
    """Answers the requests of `SubprocessEnvs`, each with the method of its name."""

    def __init__(self, setup: bytes) -> None:
        make, spaces, count = pickle.loads(setup)
        self._rows, self._points = np.zeros(count, spaces.row), np.zeros(count)
        self._rows["mask"] = True
        self.envs = SyncEnvs(make, spaces, self._rows, self._points)

    def reset(self, reset_states: dict[int, ResetState]) -> tuple[Any, ...]:
        return self._with_rows(self.envs.reset(reset_states))

    def step(self, order: tuple[list[int], list[int] | None]) -> tuple[Any, ...]:
        actions, active = order
        self.envs.send(actions, range(len(actions)) if active is None else active)
        return self._with_rows(self.envs.receive())

    def info(self, index: int | None) -> dict[str, float] | None:
        return None if index is None else self.envs.info(index)

    def states(self, _: None) -> list[Any]:
        return self.envs.states()

    def load_states(self, states: list[Any]) -> tuple[Any, ...]:
        return self._with_rows(self.envs.load_states(states))

    def _with_rows(self, report: Report | None) -> tuple[Any, ...]:
        return self._rows.tobytes(), self._points.tobytes(), report


@contextmanager
def _signals_blocked() -> Iterator[None]:
    """A process that starts meanwhile inherits this, and so gives no traceback at a Ctrl-C during its imports."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # which would unblock them as it starts
    before = signal.pthread_sigmask(signal.SIG_BLOCK, PARENT_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _work(pipe: Connection, setup: bytes) -> None:
    for number in PARENT_SIGNALS:
        signal.signal(number, lambda *_: None)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, PARENT_SIGNALS)
    os.dup2(2, 1)  # standard output is for the parent's results alone
    sys.stdout = sys.stderr
    worker = None
    with suppress(EOFError, OSError):  # the parent has closed the pipe, or is gone
        pipe.send(None)
        while True:
            name, argument = pipe.recv()
            try:
                if not worker:  # the first reset's seeds decide what the envs draw as they are made
                    seed_globally(derive_seed(0, f"worker {argument}"))
                    worker = _Worker(setup)
                reply = pickle.dumps(getattr(worker, name)(argument))
            except Exception as error:
                reply = pickle.dumps(user_code.explained(error))
            pipe.send_bytes(reply)
    if worker:
        worker.envs.close()
