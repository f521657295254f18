"""A ring and a sampler."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from dqnctl.core.spaces import Rows
from dqnctl.core.tensors import Batch, State, nested
from dqnctl.memory.priorities import Ticket
from dqnctl.memory.ring import Ring
from dqnctl.memory.samplers import Sampler


@dataclass
class Replay:
    ring: Ring
    sampler: Sampler

    def __len__(self) -> int:
        return len(self.sampler.drawable)

    def append(self, rows: Rows, streams: Sequence[int]) -> None:
        changes = self.ring.append(rows, streams)
        self.sampler.drawable.track(changes)
        if self.sampler.priorities:
            self.sampler.priorities.track(changes)

    def sample(self, uniforms: Tensor) -> tuple[Batch, Ticket | None]:
        """Hot."""
        positions, weights = self.sampler.draw(uniforms)
        ticket = self.sampler.priorities.ticket(positions) if self.sampler.priorities else None
        return self.ring.gather(positions.unsqueeze(1), weights.unsqueeze(1)), ticket

    def write_priorities(self, ticket: Ticket | None, errors: Tensor) -> None:
        """Hot."""
        if self.sampler.priorities and ticket:
            self.sampler.priorities.write(ticket, errors.squeeze(1).to(ticket.positions.device))

    def state(self) -> State:
        priorities = self.sampler.priorities.state() if self.sampler.priorities else {}
        return nested(ring=self.ring.state(), drawable=self.sampler.drawable.state(), priorities=priorities)
