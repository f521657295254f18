"""The memory of on-policy and tabular methods."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from dqnctl.core.spaces import Rows
from dqnctl.core.tensors import Batch, State, nested
from dqnctl.memory.priorities import Ticket
from dqnctl.memory.storage import ReplayStorage


class RolloutBuffer:
    """Hands out each transition once, in the order in which their targets became known. It stands in for `Replay`."""

    def __init__(self, storage: ReplayStorage, batch_size: int, device: torch.device) -> None:
        self.storage = storage
        self._queue = np.zeros(storage.size, np.int64)
        self._span = np.zeros(2, np.int64)  # how many have been handed out, and how many queued
        self._batch = torch.zeros(batch_size, dtype=torch.int64, device=device)

    def updates_due(self, before: int, now: int) -> int:
        return (self._span.item(1) - self._span.item(0)) // len(self._batch)

    def append(self, rows: Rows, streams: Sequence[int], lstm_states: Tensor | None = None) -> None:
        self._enqueue(self.storage.append(rows, streams))

    def break_off(self, stream: int) -> None:
        self._enqueue(self.storage.break_off(stream))

    def prepare(self) -> None:
        """Takes the next batch off the queue. Call before each `sample`."""
        places = self._span[0] + np.arange(len(self._batch))
        self._batch.copy_(torch.from_numpy(self._queue.take(places, mode="wrap")))
        self._span[0] += len(places)

    def sample(self, uniforms: Tensor) -> tuple[Batch, None]:
        """Must be traceable."""
        return self.storage.gather(self._batch, torch.ones_like(self._batch, dtype=torch.float32)), None

    def write_priorities(self, ticket: Ticket | None, errors: Tensor) -> None:
        pass

    def after_steps(self, before: int, now: int) -> None:
        pass

    def state(self) -> State:
        queue = {"positions": torch.from_numpy(self._queue), "span": torch.from_numpy(self._span)}
        return nested(ring=self.storage.state(), queue=queue)

    def restored(self) -> None:
        pass

    def _enqueue(self, changes: Mapping[int, bool]) -> None:
        for position in filter(changes.get, changes):
            self._queue[self._span[1] % len(self._queue)] = position
            self._span[1] += 1
