"""A ring and a sampler."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from dqnctl.core.spaces import Rows
from dqnctl.core.tensors import Batch, State, nested
from dqnctl.memory.ring import Ring
from dqnctl.memory.samplers import Sampler


@dataclass
class Replay:
    ring: Ring
    sampler: Sampler

    def __len__(self) -> int:
        return len(self.sampler)

    def append(self, rows: Rows, streams: Sequence[int]) -> None:
        self.sampler.track(self.ring.append(rows, streams))

    def sample(self, uniforms: Tensor) -> Batch:
        """Hot."""
        positions, weights = self.sampler.draw(uniforms)
        return self.ring.gather(positions.unsqueeze(1), weights.unsqueeze(1))

    def state(self) -> State:
        return nested(ring=self.ring.state(), sampler=self.sampler.state())
