"""The one store of experience."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dqnctl.core.spaces import Rows, Spaces
from dqnctl.core.tensors import Batch, DeviceRows, Observation, State


class Ring:
    """Rows laid out as [time, stream], each observation once. Frame stacks and n-step returns are gathers.

    A position is `time * streams + stream`. The ring alone knows where episodes end and where each stream writes,
    and tells which positions start a transition that can be drawn.
    """

    def __init__(
        self, spaces: Spaces, capacity: int, streams: int, frames: int, n_step: int, gamma: float, device: torch.device
    ) -> None:
        self._spaces, self._streams, self._frames, self._n_step = spaces, streams, frames, n_step
        self._depth = capacity // streams
        self.size = self._depth * streams
        self._rows = DeviceRows(spaces.row, self.size, device)
        self._written = np.zeros(streams, np.int64)  # rows ever written, by stream
        self._waiting = np.zeros(streams, np.int64)  # the first row whose return is not complete yet
        self._frame_ages = torch.arange(frames - 1, -1, -1, device=device)
        self._ahead = torch.arange(1, n_step + 1, device=device) * streams
        self._discounts = gamma ** torch.arange(n_step + 1.0, device=device)

    def append(self, rows: Rows, streams: Sequence[int]) -> dict[int, bool]:
        """Adds each row to its stream, in order; a stream may get several, but fewer than the ring's depth.

        Returns the positions that can now be drawn (True) and those that no longer can (False).
        """
        positions, changes = [], {}
        for stream, last in zip(streams, rows["last"].tolist(), strict=True):
            time, waiting = self._written.item(stream), self._waiting.item(stream)
            positions.append(self._position(time, stream))
            expired = time - self._depth + self._frames - 1  # its oldest frame is the one overwritten
            if expired >= 0:
                changes[self._position(expired, stream)] = False
            complete = time if last else max(waiting, time - self._n_step + 1)
            for start in range(waiting, complete):
                changes[self._position(start, stream)] = True
            self._written[stream], self._waiting[stream] = time + 1, complete + last
        self._rows.write(rows, positions)
        return changes

    def gather(self, positions: Tensor, weight: Tensor) -> Batch:
        """The transitions that start at these [B, L] positions."""
        fields = self._rows.fields
        ahead = (positions.unsqueeze(-1) + self._ahead) % self.size
        stops = fields["terminal"][ahead] | fields["last"][ahead]
        counted = stops.cumsum(-1) == stops  # up to and including the first stop
        steps = counted.sum(-1)
        ends = positions.add(steps, alpha=self._streams) % self.size
        return Batch(
            observation=self._observation(positions),
            mask=fields["mask"][positions] if self._spaces.masked else None,
            action=fields["action"][positions],
            reward=(fields["reward"][ahead] * counted * self._discounts[:-1]).sum(-1),
            discount=self._discounts[steps].masked_fill(fields["terminal"][ends], 0.0),
            next_observation=self._observation(ends),
            next_mask=fields["mask"][ends] if self._spaces.masked else None,
            weight=weight,
        )

    def state(self) -> State:
        counts = {"written": torch.from_numpy(self._written), "waiting": torch.from_numpy(self._waiting)}
        return {"rows": self._rows.bytes, **counts}

    def _position(self, time: int, stream: int) -> int:
        return time % self._depth * self._streams + stream

    def _observation(self, positions: Tensor) -> Observation:
        fields, stack = self._rows.fields, positions.unsqueeze(-1)
        if self._frames > 1:
            stack = stack.sub(self._frame_ages, alpha=self._streams) % self.size
        # index_select copies whole frames, where plain indexing goes byte by byte.
        parts = [fields[name].index_select(0, stack.flatten()) for name in self._spaces.input_fields]
        if self._frames > 1:
            in_episode = fields["age"][positions].unsqueeze(-1) >= self._frame_ages
            parts = [part.mul_(in_episode.view(-1, *[1] * (part.ndim - 1))) for part in parts]
        return [part.unflatten(0, stack.shape) for part in parts]
