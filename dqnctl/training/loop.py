"""The training loop. Evaluating, logging, saving and stopping happen outside it, between its yields."""

from collections.abc import Iterator
from typing import Literal

import torch

from dqnctl.builder import Parts
from dqnctl.config.schema import Config
from dqnctl.core.schedule import multiples
from dqnctl.core.tensors import State, nested
from dqnctl.envs import NormalizerStats
from dqnctl.training.collectors import Collector, Experience
from dqnctl.training.updater import Updater


class Loop:
    def __init__(self, config: Config, parts: Parts, collector: Collector, memory_device: torch.device) -> None:
        self.config, self.parts, self.collector, self.memory_device = config, parts, collector, memory_device
        self.updater = Updater(config, parts, memory_device)
        self.before = self.now = self.updates = 0
        self.busy: Literal["envs", "agent"] | None = None  # the side that an exception would leave half done
        self.newest: Experience | None = None
        self._started = False

    def start(self, statistics: NormalizerStats) -> None:
        self.collector.start(0, statistics)
        self._step()
        self._started = True

    def go_on(self) -> None:
        """In place of `start`, once the parts, the collector and the counts have been restored."""
        self.parts.schedules.move_to(self.now)
        self.collector.resume()
        self._started = True

    def __iter__(self) -> Iterator[tuple[int, int]]:
        """Takes in one lot of rows per yield, and gives the step count before and after."""
        if not self._started:
            self.start([])
        while True:
            yield self.before, self.now
            self.busy = "envs"
            self.collector.wait()
            self.busy = "agent"
            self.before, self.now = self.now, self.collector.steps
            self._step()
            self.busy = None

    def update(self) -> None:
        self.updater.update()
        self.updates += 1

    def state(self) -> State:
        return self.parts.state() | nested(acting=self.collector.state(), learning=self.updater.state())

    def _step(self) -> None:
        parts, memory, before, now = self.parts, self.parts.memory, self.before, self.now
        parts.schedules.move_to(now)
        rows, streams, lstm_states, broken_off = self.newest = self.collector.collect(now)
        for stream in broken_off:
            memory.break_off(stream)
        memory.append(rows, streams, lstm_states)
        due = memory.updates_due(before, now)
        if parts.normalizer:
            parts.normalizer.see(rows)
            if due:
                parts.normalizer.before_updates(now)
        for _ in range(due):
            self.update()
        parts.learner.target.after_steps(before, now)
        memory.after_steps(before, now)
        for callback in parts.callbacks:
            if multiples(callback.every, before, now):
                with torch.no_grad():
                    callback.on_step(now, parts.network, parts.learner.target.network)
                parts.learner.refresh()
