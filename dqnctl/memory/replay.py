"""The replay buffer: a storage, a sampler, and a schedule for the updates."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dqnctl.core.schedule import multiples
from dqnctl.core.tensors import Batch, State, nested
from dqnctl.errors import RunError
from dqnctl.memory.buffer import Buffer
from dqnctl.memory.samplers import Sampler
from dqnctl.memory.storage import Changes, ReplayStorage, ReturnsOf


class UpdateSchedule(NamedTuple):
    """So many updates every so many steps, after the warm-up."""

    updates: int = 1
    every: int = 1
    warmup: int = 0

    def due(self, before: int, now: int) -> int:
        return self.updates * multiples(self.every, max(before, self.warmup), now)


@dataclass
class ReplayBuffer(Buffer):
    storage: ReplayStorage
    returns_of: ReturnsOf
    sampler: Sampler = field()
    schedule: UpdateSchedule = field(default_factory=UpdateSchedule)

    def __post_init__(self) -> None:
        self._tracks, self._updates = map(self.sampler.overrides, (Sampler.track, Sampler.update))

    def __len__(self) -> int:
        self.catch_up()
        return len(self.sampler.valid)

    def updates_due(self, before: int, now: int) -> int:
        due = self.schedule.due(before, now)
        return due if due and len(self) else 0

    def prepare(self) -> None:
        self.catch_up()
        self.sampler.valid.mirror()

    def sample(self, uniforms: Tensor) -> tuple[Batch, Tensor]:
        starts, weights = self.sampler(uniforms)
        if not self.sampler.hot and not self.sampler.valid.contains(starts):
            raise RunError(f"{type(self.sampler).__name__} chose a position that is not among `valid.positions`.")
        return self._batch_at(starts, weights), starts

    def update(self, starts: Tensor, errors: Tensor) -> None:
        if self._updates:
            self.sampler.update(starts, self.storage.priority(starts, errors.to(starts.device)))

    def after_steps(self, before: int, now: int) -> None:
        if self.sampler.refresh_every and multiples(self.sampler.refresh_every, before, now):
            self.prepare()
            self.sampler.refresh()

    def state(self) -> State:
        self.prepare()
        return nested(ring=self.storage.state(), drawable=self.sampler.valid.state()) | self.sampler.state_dict()

    def restored(self) -> None:
        self.sampler.valid.mirror(whole=True)

    def _track(self, changes: Changes) -> None:
        valid = self.sampler.valid
        valid.track(changes)
        if self._tracks:
            parts = (np.array([x for x, opens in changes if opens is wanted], np.int64) for wanted in (False, True))
            self.sampler.track(*(torch.from_numpy(part).to(valid.count.device) for part in parts))
