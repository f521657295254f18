"""The one store of experience."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dqnctl.core.returns import Returns, Window
from dqnctl.core.spaces import Rows, Spaces
from dqnctl.core.tensors import Batch, DeviceRows, Observation, State

PIECE_BYTES = 32 << 20  # a checkpoint rewrites only the pieces that have changed
MAX_PENDING = 256  # appends
RUNNING, ENDED, BROKEN_OFF = range(3)  # a row's `last`, or a third value if it ends its episode only in hindsight

Positions = NDArray[np.int64]
ReturnsOf = Callable[[Window], Returns]


Changes = list[tuple[int, bool]]
"""Positions in the order in which they changed, and whether each can now be sampled. One that cannot may not have been
open before either."""


class ReplayStorage:
    """A ring buffer of rows, laid out as [time, stream]. Each observation is kept once, and frame stacks are gathers.

    A position is `time * streams + stream`. The storage alone knows where episodes end and where each stream writes,
    and so which positions start something that can be sampled: here, a transition with the window that follows it.
    """

    def __init__(
        self,
        spaces: Spaces,
        capacity: int,
        streams: int,
        frames: int,
        window: int,
        device: torch.device,
        *,
        stride: int = 1,
        before: int = 0,
        after: int = 0,
    ) -> None:
        """A sample starts at every `stride` steps of an episode, and reads so many more rows `before` and `after`."""
        self._spaces, self._streams, self._frames, self._stride = spaces, streams, frames, stride
        self.depth = capacity // streams
        self.size = self.depth * streams
        self._rows = DeviceRows(spaces.row, self.size + 1, device)  # the extra row stays blank, to pad frame stacks
        self._written = np.zeros(streams, np.int64)  # rows ever written, by stream
        self._piece_rows = max(1, PIECE_BYTES // spaces.row.itemsize)
        self._edits = np.zeros(-(-self.size // self._piece_rows), np.int64)  # other than by `append`
        # NumPy is quicker with arrays than with Python's numbers.
        self._one, self._depth, self._width = map(np.array, (1, self.depth, streams))
        self._frames_back = torch.arange(frames - 1, -1, -1, device=device)
        self._ahead = torch.arange(1, window + 1, device=device) * streams

        # A new row closes the start whose oldest row it overwrites. It opens the one that it completes or, if it ends
        # its episode, all that are left. These are the offsets of such starts, by the ending and the episode's step.
        before, self._after = before + frames - 1, after + window
        backs = {RUNNING: [self._after], ENDED: range(self._after, 0, -1), BROKEN_OFF: range(self._after - 1, 0, -1)}
        self._offsets = [
            [
                [
                    (before * streams, False),
                    *(
                        (-back * streams, True)
                        for back in backs[ending]
                        if step >= back and (step - back) % stride == 0
                    ),
                ]
                for step in range(self._after + stride)
            ]
            for ending in backs
        ]
        # A sampler takes changes more cheaply many at a time, but none of those may open what a later one closes.
        self._changes, self._appends = Changes(), 0
        self._max_appends = min(MAX_PENDING, self.depth - before - self._after)

    @property
    def is_behind(self) -> bool:
        """Whether `take_changes` must come before the next `append`."""
        return self._appends >= self._max_appends

    def append(self, rows: Rows, streams: Positions, lstm_states: Tensor | None = None) -> Positions:
        """Adds one row to each of these streams, and gives where."""
        times = self._written[streams]
        self._written[streams] = times + self._one
        positions = times % self._depth * self._width + streams
        self._rows.write(rows, positions)
        self._note_changes(positions.tolist(), rows["episode_step"].tolist(), rows["last"].tolist())
        return positions

    def take_changes(self) -> Changes:
        """What the appends since the last call have opened and closed."""
        changes, self._changes, self._appends = self._changes, [], 0
        return changes

    def break_off(self, stream: int) -> tuple[Rows, Positions] | None:
        """Marks a stream's newest row as a truncation, unless it is an ending already. Gives the row and its place."""
        position = (self._written[[stream]] - 1) % self.depth * self._streams + stream
        row = self._rows.bytes[position.item()].cpu().numpy().copy().view(self._spaces.row)
        if not self._written[stream] or row["last"]:
            return None
        row["last"] = True
        self._edits[position // self._piece_rows] += 1
        self._rows.write(row, position)
        self._note_changes(position.tolist(), row["episode_step"].tolist(), [BROKEN_OFF])
        return row, position

    def window(self, positions: Tensor) -> Window:
        """The steps after each of these positions."""
        fields, ahead = self._rows.fields, (positions.unsqueeze(-1) + self._ahead) % self.size
        return Window(fields["reward"][ahead], fields["terminal"][ahead], fields["last"][ahead])

    def gather(self, starts: Tensor, weight: Tensor, returns_of: ReturnsOf) -> Batch:
        """What starts at these [B] positions, with its [B] weights."""
        positions = starts.unsqueeze(1)
        batch, steps = self._transitions(positions, self._observation(positions), weight.unsqueeze(1), returns_of)
        return batch._replace(next_observation=self._observation(self._moved(positions, steps)))

    def column(self, name: str) -> Tensor:
        """One field of every row, by position."""
        return self._rows.fields[name][: self.size]

    def latest(self, name: str, steps: int, stride: int = 1) -> Tensor:
        """One field at every so many of each stream's latest steps, as [streams, time, ...], the oldest first."""
        written = torch.from_numpy(self._written[self._written > 0, None])
        streams = torch.from_numpy(np.flatnonzero(self._written)[:, None])
        times = written + torch.arange(-min(steps, self.depth, int(written.min())), 0, stride)
        return self.column(name)[(times % self.depth * self._streams + streams).to(self._ahead.device)]

    def priority(self, starts: Tensor, errors: Tensor) -> Tensor:
        """One error [B] for each start, from those of its transitions [B, L]."""
        return errors.squeeze(1)

    def reward_range(self) -> tuple[float, float]:
        low, high = self._rows.fields["reward"].aminmax()
        return low.item(), high.item()

    def state(self) -> State:
        counts = {"written": self._written, "edits": self._edits}
        pieces = enumerate(self._rows.bytes[: self.size].split(self._piece_rows))
        return {name: torch.from_numpy(count) for name, count in counts.items()} | {f"rows{i}": x for i, x in pieces}

    def edits(self) -> dict[str, int]:
        """A count for each large tensor of `state`, which grows whenever it is written to. At 0 it is still blank."""
        laps, newest = np.divmod(self._written, self.depth)
        starts = np.minimum(np.arange(len(self._edits) + 1) * self._piece_rows, self.size)
        times_below = -((np.arange(self._streams) - starts[:, None]) // self._streams)  # by piece and stream
        written = np.diff((laps * times_below + np.minimum(newest, times_below)).sum(1))
        return {f"rows{piece}": count for piece, count in enumerate((written + self._edits).tolist())}

    def _note_changes(self, positions: list[int], steps: list[int], endings: list[int]) -> None:
        """Beyond an episode's first steps, what a row opens repeats with the stride."""
        offsets, size, after, stride = self._offsets, self.size, self._after, self._stride
        self._appends += 1
        self._changes += [
            ((position + offset) % size, opens)
            for position, step, ending in zip(positions, steps, endings, strict=True)
            for offset, opens in offsets[ending][step if step < after else after + (step - after) % stride]
        ]

    def _moved(self, positions: Tensor, steps: Tensor) -> Tensor:
        return positions.add(steps, alpha=self._streams) % self.size

    def _transitions(
        self, positions: Tensor, observation: Observation, weight: Tensor, returns_of: ReturnsOf
    ) -> tuple[Batch, Tensor]:
        """The transitions from these [B, L] positions, and how many steps each spans."""
        fields, (reward, discount, steps) = self._rows.fields, returns_of(self.window(positions))
        ends = self._moved(positions, steps)
        batch = Batch(
            observation=observation,
            mask=fields["mask"][positions] if self._spaces.masked else None,
            action=fields["action"][positions],
            reward=reward,
            discount=discount,
            next_observation=[],
            next_mask=fields["mask"][ends] if self._spaces.masked else None,
            weight=weight,
            next_action=fields["action"][ends],
        )
        return batch, steps

    def _observation(self, positions: Tensor) -> Observation:
        fields, stack = self._rows.fields, positions.unsqueeze(-1)
        if self._frames > 1:
            in_episode = fields["episode_step"][stack] >= self._frames_back
            stack = self._moved(stack, -self._frames_back).where(in_episode, self.size)
        # index_select copies whole frames, where plain indexing goes byte by byte.
        parts = [fields[name].index_select(0, stack.flatten()) for name in self._spaces.input_fields]
        return [part.unflatten(0, stack.shape) for part in parts]
