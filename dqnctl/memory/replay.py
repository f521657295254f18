"""A replay storage and a sampler."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from dqnctl.core.schedule import multiples
from dqnctl.core.spaces import Rows
from dqnctl.core.tensors import Batch, State, nested
from dqnctl.memory.priorities import Ticket
from dqnctl.memory.samplers import Sampler
from dqnctl.memory.storage import ReplayStorage


class UpdateSchedule(NamedTuple):
    """So many updates every so many steps, after the warm-up."""

    updates: int = 1
    every: int = 1
    warmup: int = 0


@dataclass
class Replay:
    storage: ReplayStorage
    sampler: Sampler
    pace: UpdateSchedule = field(default_factory=UpdateSchedule)
    _unsettled: dict[int, bool] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.sampler.valid)

    def append(self, rows: Rows, streams: Sequence[int], lstm_states: Tensor | None = None) -> None:
        self._unsettled |= self.sampler.valid.track(self.storage.append(rows, streams, lstm_states))

    def break_off(self, stream: int) -> None:
        self._unsettled |= self.sampler.valid.track(self.storage.break_off(stream))

    def updates_due(self, before: int, now: int) -> int:
        updates, every, warmup = self.pace
        return updates * multiples(every, max(before, warmup), now) if len(self) else 0

    def prepare(self) -> None:
        """Brings the sampler up to date with the appends, which is cheaper for many at once. Call before `sample`."""
        self.sampler.valid.mirror()
        if self.sampler.priorities:
            self.sampler.priorities.track(self._unsettled)
        self._unsettled.clear()

    def sample(self, uniforms: Tensor) -> tuple[Batch, Ticket | None]:
        """Must be traceable."""
        starts, weights = self.sampler.draw(uniforms)
        ticket = self.sampler.priorities.ticket(starts) if self.sampler.priorities else None
        return self.storage.gather(starts, weights), ticket

    def write_priorities(self, ticket: Ticket | None, errors: Tensor) -> None:
        """Must be traceable."""
        if self.sampler.priorities and ticket:
            errors = self.storage.priority(ticket.positions, errors.to(ticket.positions.device))
            self.sampler.priorities.write(ticket, errors)

    def after_steps(self, before: int, now: int) -> None:
        if self.sampler.is_due(before, now):
            self.prepare()
            self.sampler.upkeep()

    def state(self) -> State:
        self.prepare()
        priorities = self.sampler.priorities.state() if self.sampler.priorities else {}
        return nested(ring=self.storage.state(), drawable=self.sampler.valid.state(), priorities=priorities)

    def restored(self) -> None:
        """Call after copying into `state`."""
        self.sampler.valid.mirror(whole=True)
