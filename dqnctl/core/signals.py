"""Holds Ctrl-C and SIGTERM back until the run is between two steps."""

import math
import signal
import threading
import time
from types import FrameType
from typing import Self

PATIENCE = 2.0  # seconds; after that, a repeated signal breaks into an env that hangs


class Signalled(BaseException):
    """Carries the signal's name."""


class DeferredSignals:
    def __init__(self, patient: bool = False) -> None:
        """A `patient` one waits however often the signal comes."""
        self._patience = math.inf if patient else PATIENCE

    def __enter__(self) -> Self:
        self.received: str | None = None
        # Only the main thread may set handlers.
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        self._before = {number: signal.signal(number, self._receive) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def poll(self) -> None:
        if self.received:
            raise Signalled(self.received)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received, self._since = signal.Signals(number).name, time.monotonic()
        elif time.monotonic() - self._since > self._patience:
            self.poll()
