"""Holds Ctrl-C, SIGTERM and SIGHUP back until the run is between two steps."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Self

from dqnctl.errors import RunError

PATIENCE = 2.0  # seconds; after that, a repeated signal breaks into an env that hangs


class Signalled(KeyboardInterrupt):
    """Carries the signal's name."""


class DeferredSignals:
    def __init__(self, patient: bool = False) -> None:
        """A `patient` one waits however often the signal comes."""
        self._patience = math.inf if patient else PATIENCE
        self._at_once, self._since = False, -math.inf

    def __enter__(self) -> Self:
        # Where an enclosing one has raised a signal and some library has swallowed it, this one still acts on it.
        enclosing = getattr(signal.getsignal(signal.SIGINT), "__self__", None)
        self.received: str | None = enclosing.received if isinstance(enclosing, DeferredSignals) else None
        self._before = {number: signal.signal(number, self._receive) for number in _stopping_signals()}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def poll(self) -> None:
        if self.received:
            raise Signalled(self.received)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For code that has nothing to save. The signal comes out even if that swallows it, or fails over it."""
        self._at_once = True
        try:
            self.poll()
            yield
        except Exception:
            self.poll()
            raise
        finally:
            self._at_once = False
        self.poll()

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received, self._since = signal.Signals(number).name, time.monotonic()
        if self._at_once or time.monotonic() - self._since > self._patience:
            self.poll()


def exit_status(name: str) -> int:
    """Of a process that this signal has stopped, as shells give it."""
    return 128 + signal.Signals[name]


def called_exit(error: SystemExit) -> RunError:
    """Whatever status it gave, the command has not done what it was asked to."""
    code = "" if error.code is None else repr(error.code)
    return RunError(f"The env, or other code of yours, called sys.exit({code}).")


def _stopping_signals() -> list[signal.Signals]:
    if threading.current_thread() is not threading.main_thread():  # only that may set handlers
        return []
    hangs_up = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN  # as nohup sets it
    return [signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if hangs_up else [])]
