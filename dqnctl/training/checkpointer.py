"""Saves a run's weights and checkpoints, and decides when one is due."""

import time
from dataclasses import replace
from pathlib import Path

from dqnctl.checkpointing.best import back_up_best
from dqnctl.checkpointing.checkpoints import Checkpoints
from dqnctl.checkpointing.header import Header, TrainState
from dqnctl.checkpointing.tensors import write_tensors
from dqnctl.config.identity import Identity
from dqnctl.core.files import write_text
from dqnctl.core.folder import BEST, CONFIG, LAST
from dqnctl.core.schedule import multiples
from dqnctl.envs import pooled
from dqnctl.planning.plan import Plan
from dqnctl.training.loop import Loop
from dqnctl.training.snapshot import edits, snapshot

SECONDS_AT_RISK = 120
SHARE_OF_TIME = 0.02  # that checkpoints may take
MEASURABLE_BYTES = 100e6


class Checkpointer:
    def __init__(
        self, plan: Plan, identity: Identity, loop: Loop, train_state: TrainState, latest: Header | None
    ) -> None:
        self._plan, self._identity, self._loop, self._train_state = plan, identity, loop, train_state
        self._best_is_of_checkpoint = latest is not None
        self._checkpoints = Checkpoints(latest)
        self._saved_at = time.perf_counter()
        self._next_look = self._saved_at + SECONDS_AT_RISK
        self._bytes_per_second = 500e6  # a guess, until a large checkpoint has been timed

    def is_due(self) -> bool:
        """Only this depends on a clock, and a checkpoint changes nothing in the run."""
        every, now = self._plan.config.run.checkpoint_every, time.perf_counter()
        if isinstance(every, int):
            return multiples(every, self._loop.before, self._loop.now) > 0
        if now < self._next_look:
            return False
        self._next_look = self._saved_at + self._unsaved_bytes() / self._bytes_per_second / SHARE_OF_TIME
        return now >= self._next_look

    def save_all(self, folder: Path) -> None:
        started, size = time.perf_counter(), self._unsaved_bytes()
        if self._plan.config.run.checkpoint_every:
            state = snapshot(self._loop, self._train_state)
            self._checkpoints.write(folder, self._header(train_state=self._train_state), state, edits(self._loop))
            self._best_is_of_checkpoint = True
        self.save_last(folder)
        self._saved_at = time.perf_counter()
        self._next_look = self._saved_at + SECONDS_AT_RISK
        if size >= MEASURABLE_BYTES:
            self._bytes_per_second = size / (self._saved_at - started)

    def save_config(self, folder: Path) -> None:
        """Brings config.yaml up to date, if a backend has failed since it was written."""
        if self._loop.config is not self._plan.config:
            self._plan = replace(self._plan, config=self._loop.config)
            write_text(folder / CONFIG, self._plan.yaml())

    def save_last(self, folder: Path) -> None:
        write_tensors(folder / LAST, self._loop.parts.network.state_dict(), self._header())

    def save_best(self, folder: Path, mean: float) -> None:
        if self._best_is_of_checkpoint:
            back_up_best(folder)
            self._best_is_of_checkpoint = False
        write_tensors(folder / BEST, self._loop.parts.network.state_dict(), self._header(mean=mean))

    def _header(self, mean: float | None = None, train_state: TrainState | None = None) -> Header:
        return Header(
            self._loop.now,
            self._plan.values(),
            self._plan.spaces,
            mean,
            train_state,
            pooled(self._loop.collector.statistics),
            code=dict(self._identity.code),
            history=list(self._identity.history),
        )

    def _unsaved_bytes(self) -> int:
        if not self._plan.config.run.checkpoint_every:
            return 0
        counts = edits(self._loop)
        unchanged = set(counts) - set(self._checkpoints.unsaved(counts))
        return sum(tensor.nbytes for name, tensor in self._loop.state().items() if name not in unchanged)
