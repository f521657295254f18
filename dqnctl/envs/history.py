"""The actions that each stream has taken since its reset state."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

INITIAL_STEPS = 256


class ActionHistory:
    """One table with a row for each step, in which each stream's history begins at a row of its own."""

    def __init__(self, streams: int) -> None:
        self._table = np.zeros((INITIAL_STEPS, streams), np.int16)
        self._starts, self._end = np.zeros(streams, np.int64), 0

    def stage(self, actions: Any) -> None:
        """Notes the actions of a step that is under way. They count once it is committed."""
        if self._end == len(self._table):
            self._make_room()
        self._table[self._end] = actions

    def commit(self) -> None:
        self._end += 1

    def clear(self, streams: int | NDArray[np.int64]) -> None:
        self._starts[streams] = self._end

    def latest(self) -> NDArray[np.int16]:
        return self._table[self._end - 1]

    def lengths(self) -> NDArray[np.int64]:
        return self._end - self._starts

    def concatenated(self) -> NDArray[np.int16]:
        """Each stream's history in turn."""
        return self._table[: self._end].T[np.arange(self._end) >= self._starts[:, None]]

    def _make_room(self) -> None:
        needed = self._table[self._starts.min() :]
        self._table = np.zeros((max(INITIAL_STEPS, 2 * len(needed)), len(self._starts)), np.int16)
        self._table[: len(needed)] = needed
        self._starts -= self._end - len(needed)
        self._end = len(needed)
