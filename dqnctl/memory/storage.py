"""The one store of experience."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dqnctl.core.spaces import Rows, Spaces
from dqnctl.core.tensors import Batch, DeviceRows, Observation, State

PIECE_BYTES = 32 << 20  # a checkpoint rewrites only the pieces that have changed


class ReplayStorage:
    """Rows laid out as [time, stream], each observation once. Frame stacks and n-step returns are gathers.

    A position is `time * streams + stream`. It alone knows where episodes end and where each stream writes,
    and tells which positions start something that can be drawn: here, a transition.
    """

    def __init__(
        self, spaces: Spaces, capacity: int, streams: int, frames: int, n_step: int, gamma: float, device: torch.device
    ) -> None:
        self._spaces, self._streams, self._frames = spaces, streams, frames
        self._depth = capacity // streams
        self.size = self._depth * streams
        # What is drawn starts every `stride` steps of an episode, and reads this many rows before and after its start.
        self._stride, self._rows_before, self._rows_after = 1, frames - 1, n_step
        self._rows = DeviceRows(spaces.row, self.size + 1, device)  # the extra row stays blank, to pad frame stacks
        self._written = np.zeros(streams, np.int64)  # rows ever written, by stream
        self._waiting = np.zeros(streams, np.int64)  # the next start that cannot be drawn yet
        self._piece_rows = max(1, PIECE_BYTES // spaces.row.itemsize)
        self._edits = np.zeros(-(-self.size // self._piece_rows), np.int64)
        self._frame_ages = torch.arange(frames - 1, -1, -1, device=device)
        self._ahead = torch.arange(1, n_step + 1, device=device) * streams
        self._discounts = gamma ** torch.arange(n_step + 1.0, device=device)

    def append(self, rows: Rows, streams: Sequence[int], lstm_states: Tensor | None = None) -> dict[int, bool]:
        """Adds each row to its stream, in order; a stream may get several, but fewer than the replay storage's depth.

        Returns the positions that can now be drawn (True) and those that no longer can (False).
        """
        positions, changes = [], {}
        for stream, last in zip(streams, rows["last"].tolist(), strict=True):
            time, waiting = self._written.item(stream), self._waiting.item(stream)
            positions.append(self._position(time, stream))
            expired = time - self._depth + self._rows_before  # the oldest row that it reads is the one overwritten
            if expired >= 0:
                changes[self._position(expired, stream)] = False
            while waiting < (time if last else time - self._rows_after + 1):
                changes[self._position(waiting, stream)] = True
                waiting += self._stride
            self._written[stream], self._waiting[stream] = time + 1, time + 1 if last else waiting
        for piece in {position // self._piece_rows for position in positions}:
            self._edits[piece] += 1
        self._rows.write(rows, positions)
        return changes

    def break_off(self, stream: int) -> dict[int, bool]:
        """Ends a stream's episode at its newest row, as a truncation."""
        time = self._written.item(stream) - 1
        row = self._rows.bytes[self._position(time, stream)].cpu().numpy().copy().view(self._spaces.row)
        if time < 0 or row["last"]:
            return {}
        row["last"], self._written[stream] = True, time
        return self.append(row, [stream])

    def gather(self, starts: Tensor, weight: Tensor) -> Batch:
        """What starts at these [B] positions, with its [B] weights."""
        positions = starts.unsqueeze(1)
        batch, steps = self._transitions(positions, self._observation(positions), weight.unsqueeze(1))
        return batch._replace(next_observation=self._observation(self._moved(positions, steps)))

    def example(self, size: int) -> Batch:
        """A batch with the shapes of those to come, even from an empty ring."""
        return self.gather(self._ahead.new_zeros(size), self._discounts.new_ones(size))

    def priority(self, starts: Tensor, errors: Tensor) -> Tensor:
        """One error [B] for each start, from those of its transitions [B, L]."""
        return errors.squeeze(1)

    def reward_range(self) -> tuple[float, float]:
        low, high = self._rows.fields["reward"].aminmax()
        return low.item(), high.item()

    def state(self) -> State:
        counts = {"written": self._written, "waiting": self._waiting, "edits": self._edits}
        pieces = enumerate(self._rows.bytes[: self.size].split(self._piece_rows))
        return {name: torch.from_numpy(count) for name, count in counts.items()} | {f"rows{i}": x for i, x in pieces}

    def edits(self) -> dict[str, int]:
        """How often each large tensor of `state` has been written to. At 0 it is still blank."""
        return {f"rows{piece}": count for piece, count in enumerate(self._edits.tolist())}

    def _position(self, time: int, stream: int) -> int:
        return time % self._depth * self._streams + stream

    def _moved(self, positions: Tensor, steps: Tensor) -> Tensor:
        return positions.add(steps, alpha=self._streams) % self.size

    def _transitions(self, positions: Tensor, observation: Observation, weight: Tensor) -> tuple[Batch, Tensor]:
        """The transitions from these [B, L] positions, and how many steps each spans."""
        fields = self._rows.fields
        ahead = (positions.unsqueeze(-1) + self._ahead) % self.size
        stops = fields["terminal"][ahead] | fields["last"][ahead]
        counted = stops.cumsum(-1) == stops  # up to and including the first stop
        steps = counted.sum(-1)
        ends = self._moved(positions, steps)
        batch = Batch(
            observation=observation,
            mask=fields["mask"][positions] if self._spaces.masked else None,
            action=fields["action"][positions],
            reward=(fields["reward"][ahead] * counted * self._discounts[:-1]).sum(-1),
            discount=self._discounts[steps].masked_fill(fields["terminal"][ends], 0.0),
            next_observation=[],
            next_mask=fields["mask"][ends] if self._spaces.masked else None,
            weight=weight,
            next_action=fields["action"][ends],
        )
        return batch, steps

    def _observation(self, positions: Tensor) -> Observation:
        fields, stack = self._rows.fields, positions.unsqueeze(-1)
        if self._frames > 1:
            in_episode = fields["episode_step"][stack] >= self._frame_ages
            stack = self._moved(stack, -self._frame_ages).where(in_episode, self.size)
        # index_select copies whole frames, where plain indexing goes byte by byte.
        parts = [fields[name].index_select(0, stack.flatten()) for name in self._spaces.input_fields]
        return [part.unflatten(0, stack.shape) for part in parts]
