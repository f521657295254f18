"""Sequence replay, as gathers from the replay storage."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dqnctl.core.spaces import Rows, Spaces
from dqnctl.core.tensors import Batch, BurnIn, RecurrentInput, State
from dqnctl.memory.storage import Positions, ReplayStorage, ReturnsOf

Position = TypeVar("Position", Positions, Tensor)


@dataclass(frozen=True)
class SequenceLayout:
    """How episodes are cut. A sequence of `length` learned steps begins at every `stride` steps of an episode."""

    length: int
    stride: int
    eta: float  # the share of the largest error in a sequence's priority; the rest is the mean's
    burn_in: int = 0  # steps before it that only warm the LSTM up; a sequence with fewer before it has none
    lstm_units: int = 0
    stores_state: bool = False

    def starts(self, steps: NDArray[np.int32]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Which of the rows at these episode steps leave an LSTM state that a sequence starts from.

        Gives their indices, and how far ahead each such sequence lies: by its burn-in or, without one, next.
        """
        leads, following = np.array([self.burn_in, 0]), steps[:, None] + 1
        applies = following < [np.inf, self.burn_in]
        indices, kinds = (applies & ((following + leads) % self.stride == 0)).nonzero()
        return indices, leads[kinds]


class SequenceStorage(ReplayStorage):
    """Hands out sequences instead of transitions. One that passes its episode's end is padded with the last row."""

    def __init__(
        self,
        spaces: Spaces,
        capacity: int,
        streams: int,
        frames: int,
        window: int,
        device: torch.device,
        layout: SequenceLayout,
    ) -> None:
        # A sequence retires one stride early, since a new one may take its state's slot from then on.
        reach = {"before": layout.burn_in + layout.stride, "after": layout.length - 1}
        super().__init__(spaces, capacity, streams, frames, window, device, stride=layout.stride, **reach)
        self._layout = layout
        self._unrolled = torch.arange(window + layout.length, device=device)
        self._burned = torch.arange(-layout.burn_in, 0, device=device)
        # An episode's first sequence starts from zeros. The others lie a stride apart, so each has a slot to itself.
        slots = -(-self.depth // layout.stride) * streams if layout.stores_state else 0
        self._states = torch.zeros(slots, 2, layout.lstm_units, device=device)

    def append(self, rows: Rows, streams: Positions, lstm_states: Tensor | None = None) -> Positions:
        """`lstm_states` are the actor's, after each of the rows."""
        positions = super().append(rows, streams)
        if lstm_states is not None and self._layout.stores_state:
            indices, leads = self._layout.starts(rows["episode_step"])
            if len(indices):  # the state after a row is the one before the next
                slots = self._slot((positions[indices] + (1 + leads) * self._streams) % self.size)
                self._states[slots] = lstm_states[indices].to(self._states.device)
        return positions

    def gather(self, starts: Tensor, weight: Tensor, returns_of: ReturnsOf) -> Batch:
        starts, length = starts.unsqueeze(1), self._layout.length
        running = self._running(starts)
        offsets = self._unrolled.minimum(running.sum(1, keepdim=True))
        positions = self._moved(starts, offsets)
        weight = weight.unsqueeze(1) * running[:, :length]
        batch, steps = self._transitions(positions[:, :length], self._observation(positions), weight, returns_of)
        batch = batch._replace(next_index=offsets[:, :length] + steps)
        if not self._layout.lstm_units:
            return batch

        episode_step = self._rows.fields["episode_step"][starts]
        burns = episode_step >= self._layout.burn_in
        state = self._stored_state(starts, from_zero=(episode_step == 0) | (episode_step == self._layout.burn_in))
        batch = batch._replace(recurrent=self._recurrent_input(positions, state))
        if not self._layout.burn_in:
            return batch
        burned = self._moved(starts, self._burned * burns)
        return batch._replace(burn_in=BurnIn(self._observation(burned), self._recurrent_input(burned, state), burns))

    def priority(self, starts: Tensor, errors: Tensor) -> Tensor:
        learned = self._running(starts.unsqueeze(1))[:, : self._layout.length]
        errors = errors * learned
        return torch.lerp(errors.sum(1) / learned.sum(1), errors.amax(1), self._layout.eta)

    def state(self) -> State:
        return super().state() | {"lstm_states": self._states}

    def _running(self, starts: Tensor) -> Tensor:
        """Whether each row that the sequences at these [B, 1] positions unroll comes before its episode's last."""
        return self._rows.fields["last"][self._moved(starts, self._unrolled)].cumsum(1) == 0

    def _recurrent_input(self, positions: Tensor, state: Tensor) -> RecurrentInput:
        fields = self._rows.fields
        action = fields["action"][(positions - self._streams) % self.size].where(
            fields["episode_step"][positions] > 0, -1
        )
        return RecurrentInput(state, action, fields["reward"][positions])

    def _stored_state(self, starts: Tensor, from_zero: Tensor) -> Tensor:
        if not self._layout.stores_state:
            return self._states.new_zeros(len(starts), *self._states.shape[1:])
        return self._states.index_select(0, self._slot(starts.squeeze(1))).masked_fill(from_zero.unsqueeze(-1), 0.0)

    def _slot(self, start: Position) -> Position:
        return start // (self._streams * self._stride) * self._streams + start % self._streams
