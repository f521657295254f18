"""Sequence replay, as gathers from the ring."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from dqnctl.core.spaces import Rows, Spaces
from dqnctl.core.tensors import Batch, BurnIn, RecurrentInput, State
from dqnctl.memory.storage import ReplayStorage

Position = TypeVar("Position", int, Tensor)


@dataclass(frozen=True)
class Windows:
    """How episodes are cut. A window of `length` learned steps begins at every `stride` steps of an episode."""

    length: int
    stride: int
    eta: float  # the share of the largest error in a window's priority; the rest is the mean's
    burn_in: int = 0  # steps before it that only warm the LSTM up; a window with fewer before it has none
    lstm_units: int = 0
    stores_state: bool = False

    def leads(self, episode_step: int) -> list[int]:
        """How far ahead the windows lie that start from the LSTM's state after a row: their burn-in, or else 0."""
        leads = (self.burn_in, 0) if episode_step + 1 < self.burn_in else (self.burn_in,)
        return [lead for lead in leads if (episode_step + 1 + lead) % self.stride == 0]


class SequenceStorage(ReplayStorage):
    """Draws windows instead of transitions. One that passes its episode's end is padded with the last row."""

    def __init__(
        self,
        spaces: Spaces,
        capacity: int,
        streams: int,
        frames: int,
        n_step: int,
        gamma: float,
        device: torch.device,
        windows: Windows,
    ) -> None:
        super().__init__(spaces, capacity, streams, frames, n_step, gamma, device)
        self._windows, self._stride = windows, windows.stride
        # A window retires one stride early, since a new one may take its state's slot from then on.
        self._rows_before += windows.burn_in + windows.stride
        self._rows_after += windows.length - 1
        self._unrolled = torch.arange(self._rows_after + 1, device=device)
        self._burned = torch.arange(-windows.burn_in, 0, device=device)
        # An episode's first window starts from zeros. The others lie a stride apart, so each has a slot to itself.
        slots = -(-self._depth // windows.stride) * streams if windows.stores_state else 0
        self._states = torch.zeros(slots, 2, windows.lstm_units, device=device)

    def append(self, rows: Rows, streams: Sequence[int], lstm_states: Tensor | None = None) -> dict[int, bool]:
        """`lstm_states` are the actor's, after each of the rows."""
        if lstm_states is not None and self._windows.stores_state:
            self._store(lstm_states, rows, streams)
        return super().append(rows, streams)

    def gather(self, starts: Tensor, weight: Tensor) -> Batch:
        starts, length = starts.unsqueeze(1), self._windows.length
        running = self._running(starts)
        offsets = self._unrolled.minimum(running.sum(1, keepdim=True))
        positions = self._moved(starts, offsets)
        weight = weight.unsqueeze(1) * running[:, :length]
        batch, steps = self._transitions(positions[:, :length], self._observation(positions), weight)
        batch = batch._replace(next_index=offsets[:, :length] + steps)
        if not self._windows.lstm_units:
            return batch

        episode_step = self._rows.fields["episode_step"][starts]
        burns = episode_step >= self._windows.burn_in
        state = self._stored_state(starts, from_zero=(episode_step == 0) | (episode_step == self._windows.burn_in))
        batch = batch._replace(recurrent=self._recurrent_input(positions, state))
        if not self._windows.burn_in:
            return batch
        burned = self._moved(starts, self._burned * burns)
        return batch._replace(burn_in=BurnIn(self._observation(burned), self._recurrent_input(burned, state), burns))

    def priority(self, starts: Tensor, errors: Tensor) -> Tensor:
        learned = self._running(starts.unsqueeze(1))[:, : self._windows.length]
        errors = errors * learned
        return torch.lerp(errors.sum(1) / learned.sum(1), errors.amax(1), self._windows.eta)

    def state(self) -> State:
        return super().state() | {"lstm_states": self._states}

    def _running(self, starts: Tensor) -> Tensor:
        """Whether each row that the windows at these [B, 1] positions unroll comes before its episode's last."""
        return self._rows.fields["last"][self._moved(starts, self._unrolled)].cumsum(1) == 0

    def _recurrent_input(self, positions: Tensor, state: Tensor) -> RecurrentInput:
        fields = self._rows.fields
        action = fields["action"][(positions - self._streams) % self.size].where(
            fields["episode_step"][positions] > 0, -1
        )
        return RecurrentInput(state, action, fields["reward"][positions])

    def _stored_state(self, starts: Tensor, from_zero: Tensor) -> Tensor:
        if not self._windows.stores_state:
            return self._states.new_zeros(len(starts), *self._states.shape[1:])
        return self._states.index_select(0, self._slot(starts.squeeze(1))).masked_fill(from_zero.unsqueeze(-1), 0.0)

    def _slot(self, start: Position) -> Position:
        return start // (self._streams * self._stride) * self._streams + start % self._streams

    def _store(self, lstm_states: Tensor, rows: Rows, streams: Sequence[int]) -> None:
        times, kept = self._written.tolist(), {}
        for index, (stream, episode_step) in enumerate(zip(streams, rows["episode_step"].tolist(), strict=True)):
            times[stream] += 1  # the state after a row is the one before the next
            for lead in self._windows.leads(episode_step):
                kept[self._slot(self._position(times[stream] + lead, stream))] = index
        if kept:
            self._states[list(kept)] = lstm_states[list(kept.values())].to(self._states.device)
