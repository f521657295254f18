"""Copies of an env that step together and report in rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from numpy.typing import NDArray

from dqnctl.config.rules import EnvTraits
from dqnctl.core.spaces import Spaces
from dqnctl.errors import RunError

Frame = NDArray[np.uint8]


class Episode(NamedTuple):
    step: int  # at which it ended
    stream: int
    score: float
    length: int


class Streams(ABC):
    """After `reset` or `step`, `rows` holds each stream's newest row.

    The step after a `last` row ignores its action and begins the next episode. It is not counted in `steps`.
    """

    def __init__(self, spaces: Spaces, count: int, reward_clip: bool) -> None:
        self.spaces = spaces
        self.rows = np.zeros(count, spaces.row)
        self.steps = 0
        self.scores = [0.0] * count  # of the episodes in progress, from the env's own rewards
        self.lengths = [0] * count
        self.ended = [False] * count
        self.finished: list[Episode] = []  # for the caller to empty
        self._reward_limit = 1.0 if reward_clip else math.inf
        self._floats = [self.rows[name] for name in spaces.input_fields if self.rows[name].dtype.kind == "f"]

    @abstractmethod
    def reset(self, seeds: Mapping[int, int]) -> None:
        """Begins a seeded episode in each of the streams named. The first call must name them all."""

    def step(self, actions: Sequence[int], active: Sequence[int] | None = None) -> None:
        """Takes one action index for every stream. Streams that are not `active` may be left as they are."""
        self._step(actions, range(len(self.rows)) if active is None else active)
        self._check_observations()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _step(self, actions: Sequence[int], active: Sequence[int]) -> None: ...

    def _begin(self, stream: int, observation: Any, mask: Any = True) -> None:
        self.scores[stream], self.lengths[stream] = 0.0, 0
        self._write(stream, observation, mask, 0.0, False, False)
        self._check_observations()

    def _advance(
        self, stream: int, observation: Any, reward: float, terminal: bool, last: bool, mask: Any = True
    ) -> None:
        self.steps += 1
        if not math.isfinite(reward):
            raise RunError(f"The env gave a reward of {reward} at step {self.steps:,}.")
        self.scores[stream] += reward
        self.lengths[stream] += 1
        if last:
            self.finished.append(Episode(self.steps, stream, self.scores[stream], self.lengths[stream]))
        self._write(
            stream, observation, mask, max(-self._reward_limit, min(self._reward_limit, reward)), terminal, last
        )

    def _write(self, stream: int, observation: Any, mask: Any, reward: float, terminal: bool, last: bool) -> None:
        if self.spaces.masked and not last and not np.any(mask):
            raise RunError(f"The env's action mask allows no action at step {self.steps:,}.")
        self.ended[stream] = last
        inputs = [part.pick(observation) for part in self.spaces.inputs]
        self.rows[stream] = (*inputs, mask, reward, self.lengths[stream], last, terminal, 0)

    def _check_observations(self) -> None:
        for values in self._floats:
            if not np.isfinite(values).all():
                raise RunError(f"The env gave an observation with NaN or infinity at step {self.steps:,}.")


class Source(ABC):
    """One configured env, in each of the forms that it is used in."""

    spaces: Spaces
    traits: EnvTraits

    @abstractmethod
    def streams(self, count: int) -> Streams: ...

    @abstractmethod
    def single(self) -> gymnasium.Env[Any, Any]:
        """A plain Gymnasium env with the same preprocessing, and no frame stack."""

    @abstractmethod
    def film(self, seed: int, actions: Sequence[int]) -> Iterator[tuple[Frame, float]]:
        """Plays an episode again, and gives each RGB frame with the score so far."""

    @abstractmethod
    def steps_per_second(self) -> float:
        """The env's natural speed."""
