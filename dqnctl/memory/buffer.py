"""What the loop asks of experience, whether it is replayed or used once."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from dqnctl.core.spaces import Rows
from dqnctl.core.tensors import Batch, State
from dqnctl.memory.samplers import Sampler
from dqnctl.memory.storage import Changes, Positions, ReplayStorage, ReturnsOf


class Buffer(ABC):
    storage: ReplayStorage
    returns_of: ReturnsOf
    sampler: Sampler | None = None

    def append(self, rows: Rows, streams: Positions, lstm_states: Tensor | None = None) -> None:
        """One row for each of these streams, with the actor's LSTM state after it."""
        self.storage.append(rows, streams, lstm_states)
        if self.storage.is_behind:
            self.catch_up()

    def break_off(self, stream: int) -> None:
        """Ends a stream's episode at its newest row, as a truncation."""
        self.storage.break_off(stream)
        self.catch_up()

    def catch_up(self) -> None:
        if changes := self.storage.take_changes():
            self._track(changes)

    @abstractmethod
    def updates_due(self, before: int, now: int) -> int:
        """How many batches are to be learned from, as the step count goes from `before` to `now`."""

    @abstractmethod
    def prepare(self) -> None:
        """Does the part of sampling that cannot be traced. Call it before each `sample`."""

    @abstractmethod
    def sample(self, uniforms: Tensor) -> tuple[Batch, Tensor]:
        """A batch and the positions [B] that it starts at, for float64 uniforms [B]. Traceable."""

    def example(self, size: int) -> Batch:
        """A batch with the shapes of those to come, even while there is nothing to sample."""
        starts = self.storage.column("action").new_zeros(size)
        return self._batch_at(starts, torch.ones_like(starts, dtype=torch.float32))

    def update(self, starts: Tensor, errors: Tensor) -> None:  # noqa: B027
        """Hears the errors [B, L] of a batch. Traceable."""

    def after_steps(self, before: int, now: int) -> None:  # noqa: B027
        """Does what is too slow for every batch."""

    @abstractmethod
    def state(self) -> State: ...

    def restored(self) -> None:  # noqa: B027
        """Call after copying into `state`."""

    def _batch_at(self, starts: Tensor, weights: Tensor) -> Batch:
        return self.storage.gather(starts, weights, self.returns_of)

    @abstractmethod
    def _track(self, changes: Changes) -> None: ...
