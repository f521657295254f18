"""The buffer of on-policy and tabular methods."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from dqnctl.core.tensors import Batch, State, nested
from dqnctl.memory.buffer import Buffer
from dqnctl.memory.storage import Changes, ReplayStorage, ReturnsOf


class RolloutBuffer(Buffer):
    """Hands out each transition once, in the order in which their targets became known."""

    def __init__(self, storage: ReplayStorage, returns_of: ReturnsOf, batch_size: int, device: torch.device) -> None:
        self.storage, self.returns_of = storage, returns_of
        self._queue = np.zeros(storage.size, np.int64)
        self._span = np.zeros(2, np.int64)  # how many have been handed out, and how many queued
        self._batch = torch.zeros(batch_size, dtype=torch.int64, device=device)

    def updates_due(self, before: int, now: int) -> int:
        self.catch_up()
        return (self._span.item(1) - self._span.item(0)) // len(self._batch)

    def prepare(self) -> None:
        """Takes the next batch off the queue."""
        places = self._span[0] + np.arange(len(self._batch))
        self._batch.copy_(torch.from_numpy(self._queue.take(places, mode="wrap")))
        self._span[0] += len(places)

    def sample(self, uniforms: Tensor) -> tuple[Batch, Tensor]:
        return self._batch_at(self._batch, torch.ones_like(self._batch, dtype=torch.float32)), self._batch

    def state(self) -> State:
        self.catch_up()
        queue = {"positions": torch.from_numpy(self._queue), "span": torch.from_numpy(self._span)}
        return nested(ring=self.storage.state(), queue=queue)

    def _track(self, changes: Changes) -> None:
        self._enqueue(position for position, opens in changes if opens)

    def _enqueue(self, positions: Iterable[int]) -> None:
        for position in positions:
            self._queue[self._span[1] % len(self._queue)] = position
            self._span[1] += 1
