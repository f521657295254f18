"""Experience from actors on a cluster."""

from collections import deque

import numpy as np
import torch

from dqnctl.builder import Parts
from dqnctl.core.progress import Watcher
from dqnctl.distributed.actor import ActorStep
from dqnctl.distributed.actor_pool import ActorPool
from dqnctl.envs import NormalizerStats
from dqnctl.envs.vector import Episode
from dqnctl.errors import InputError
from dqnctl.planning.plan import Plan
from dqnctl.training.collectors import Collector, Experience


class RemoteCollector(Collector):
    """Each `wait` brings the next step of one actor's streams, with the actions that it chose."""

    def __init__(self, plan: Plan, parts: Parts, actors: int | None, watcher: Watcher) -> None:
        config = plan.config
        if not (config.memory.replays and config.policy.is_stateless):
            raise InputError(
                "Actors on a cluster play with older weights and share no state, so they need a replay buffer and a "
                "policy that goes by the values alone. With --seeds, whole runs of any kind go to the cluster."
            )
        self._pool = ActorPool(config, plan.spaces, parts.network, actors, watcher.warn)
        self._steps, self._finished = 0, list[Episode]()
        self._streams, self._waiting = range(0), deque[ActorStep]()
        self._rows = np.zeros(0, plan.spaces.row)
        self._lstm_states = torch.zeros(config.env.streams, 2, parts.network.lstm_units)
        watcher.note(f"{self._pool.size} actors on the cluster share the {config.env.streams} streams")

    @property
    def steps(self) -> int:
        return self._steps

    @property
    def finished(self) -> list[Episode]:
        return self._finished

    @property
    def statistics(self) -> list[NormalizerStats]:
        return self._pool.statistics

    def start(self, step: int, statistics: NormalizerStats) -> None:
        self._steps, self._pool.statistics = step, [statistics] * len(self.statistics)

    def wait(self) -> None:
        if not self._waiting:
            self._streams, steps = self._pool.take_chunk(self._steps) or (range(0), [])
            self._waiting.extend(steps)
        if not self._waiting:
            self._rows = self._rows[:0]
            return
        step, streams = self._waiting.popleft(), self._streams
        self._rows = step.rows.view(self._rows.dtype).copy()
        self._finished += [x._replace(step=self._steps + x.step, stream=streams[x.stream]) for x in step.finished]
        self._steps += step.steps
        if step.keeping:
            self._lstm_states.numpy()[step.keeping] = step.lstm_states

    def collect(self, step: int) -> Experience:
        lost, self._pool.lost = self._pool.lost, []
        return Experience(self._rows, np.array(self._streams, np.int64), self._lstm_states, lost)

    def close(self) -> None:
        self._pool.close()
