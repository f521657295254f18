"""Where the loop's experience comes from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from dqnctl.actor import Actor
from dqnctl.backends.accelerated import Accelerated
from dqnctl.backends.traceable import Traceable
from dqnctl.checkpointing.header import TrainState
from dqnctl.checkpointing.tensors import CheckpointReader
from dqnctl.core.random_streams import RandomStream, RandomStreams
from dqnctl.core.seeds import derive_seed
from dqnctl.core.spaces import Rows
from dqnctl.core.tensors import State
from dqnctl.envs import NormalizerStats
from dqnctl.envs.vector import Episode, VectorEnv, seeded_reset_states
from dqnctl.memory.storage import Positions
from dqnctl.training import episodes

Accelerate = Callable[[Traceable, Sequence[Any], Callable[[], State]], Accelerated]
"""From a function, examples of its arguments and the state that it changes, to its fast form."""


class Experience(NamedTuple):
    rows: Rows  # with their actions
    streams: Positions  # of each row
    lstm_states: Tensor | None  # the actor's, after each row
    broken_off: Sequence[int] = ()  # streams whose episodes were lost before these rows


class Collector(ABC):
    """`start` or `wait` brings new rows, and `collect` hands them over. The loop learns between that and `wait`."""

    @property
    @abstractmethod
    def steps(self) -> int: ...

    @property
    @abstractmethod
    def finished(self) -> list[Episode]:
        """The episodes that have ended, for the caller to empty."""

    @property
    @abstractmethod
    def statistics(self) -> list[NormalizerStats]: ...

    @abstractmethod
    def start(self, step: int, statistics: NormalizerStats) -> None:
        """Begins new episodes at this step of the run."""

    @abstractmethod
    def wait(self) -> None: ...

    @abstractmethod
    def collect(self, step: int) -> Experience: ...

    @abstractmethod
    def close(self) -> None: ...

    def accelerate(self, accelerate: Accelerate) -> None:  # noqa: B027
        """Makes acting fast, if it happens in this process."""

    def state(self) -> State:
        return {}

    def save_episodes(self, train_state: TrainState) -> State:
        """What it takes to bring back the episodes in progress. Whatever is no tensor goes into `train_state`."""
        return {}

    def restore_episodes(self, stored: CheckpointReader | None, step: int, statistics: NormalizerStats) -> list[int]:
        """In place of `start`. Gives the streams that begin new episodes, as all do without `stored`."""
        self.start(step, statistics)
        return list(range(len(self.statistics)))

    def resume(self) -> None:  # noqa: B027
        """Follows `restore_episodes`, once the global generators are back."""


class EnvCollector(Collector):
    """Plays envs in this process. They may step in their own threads or workers while the loop learns."""

    def __init__(self, envs: VectorEnv, actor: Actor, noise_size: int, seed: int, warmup: int) -> None:
        self.envs, self._actor, self._seed, self._warmup = envs, actor, seed, warmup
        layers = [RandomStream(seed, "acting layers", noise_size, actor.device, normal=True)] if noise_size else []
        self._random = RandomStreams(RandomStream(seed, "policy", actor.uniforms_size, actor.device), *layers)
        self._experience = Experience(envs.rows, np.arange(len(envs.rows)), actor.lstm_state)
        self._actions = envs.rows["action"]
        self.decide = Accelerated(actor.decide, [], [], actor.device, dict)

    @property
    def steps(self) -> int:
        return self.envs.steps

    @property
    def finished(self) -> list[Episode]:
        return self.envs.finished

    @property
    def statistics(self) -> list[NormalizerStats]:
        return self.envs.statistics

    def start(self, step: int, statistics: NormalizerStats) -> None:
        seeds = [self._seed_for(stream, step) for stream in range(len(self._actions))]
        self.envs.reset(seeded_reset_states(seeds, statistics))
        self.envs.steps = step

    def wait(self) -> None:
        self.envs.receive()

    def collect(self, step: int) -> Experience:
        """Chooses the actions for the newest rows, notes them there, and sends them."""
        self._actor.see(self.envs.rows)
        if step < self._warmup:
            actions = self._actor.act_randomly(*self._random.next())
        else:
            actions, _ = self.decide.call(*self._random.next())
        self._actions[:] = chosen = actions.tolist()
        self.envs.send(chosen)
        return self._experience

    def close(self) -> None:
        self.envs.close()

    def accelerate(self, accelerate: Accelerate) -> None:
        self.decide = accelerate(self._actor.decide, self._random.example(), self._actor.state)

    def state(self) -> State:
        return self._random.state()

    def save_episodes(self, train_state: TrainState) -> State:
        return episodes.save_episodes(self.envs, train_state)

    def restore_episodes(self, stored: CheckpointReader | None, step: int, statistics: NormalizerStats) -> list[int]:
        lost = episodes.restore_episodes(self.envs, stored, lambda: self.start(step, statistics)) if stored else None
        if lost is None:
            lost = super().restore_episodes(None, step, statistics)
        self.envs.steps = step
        self.envs.finished.clear()
        for stream in lost:
            self.envs.break_off(stream, self._seed_for(stream, step))
        return lost

    def resume(self) -> None:
        self.envs.send(self._actions.tolist())

    def _seed_for(self, stream: int, step: int) -> int:
        return derive_seed(self._seed, f"env at {step}" if step else "env", stream)
