"""Copies of an env that step together and report in rows."""

import math
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import gymnasium
import numpy as np
from numpy.typing import NDArray

from dqnctl.config.unused import EnvTraits
from dqnctl.core.seeds import derive_seed
from dqnctl.core.spaces import Rows, Spaces
from dqnctl.envs.normalizers import NormalizerStats
from dqnctl.errors import RunError

Frame = NDArray[np.uint8]

ResetState = int | dict[str, Any]
"""What a reset began from: a seed, or the state of the env's generator and of its normalising wrappers."""


def seeded_reset_states(seeds: Sequence[int], statistics: NormalizerStats) -> dict[int, ResetState]:
    return {i: {"seed": seed, "statistics": statistics} if statistics else seed for i, seed in enumerate(seeds)}


class Episode(NamedTuple):
    step: int  # at which it ended
    stream: int
    score: float
    length: int
    action: int  # its final one


class Rendering(NamedTuple):
    """One step of a video."""

    frame: Frame | None  # None if the env draws nothing
    rows: Rows  # of one stream
    score: float


class VectorEnv(ABC):
    """After `reset` or `step`, `rows` holds each stream's newest row.

    The step after a `last` row ignores its action and begins the next episode. It is not counted in `steps`.
    A stream's origin and its trail, the actions since, are enough to bring another env to where it is.
    """

    replayable = True

    def __init__(self, spaces: Spaces, count: int, reward_clip: bool, reseed_every: float = math.inf) -> None:
        self.spaces = spaces
        self.rows = np.zeros(count, spaces.row)
        self.steps = 0
        self.scores = [0.0] * count  # of the episodes in progress, from the env's own rewards
        self.lengths = [0] * count
        self.ended = [False] * count
        self.finished: list[Episode] = []  # for the caller to empty
        self.reset_states: list[ResetState] = [0] * count
        self.statistics: list[NormalizerStats] = [[] for _ in range(count)]
        self.action_histories = [array("h") for _ in range(count)]
        self._reseed_every, self._reseeding = reseed_every, dict[int, int]()
        self._reward_limit = 1.0 if reward_clip else math.inf
        self._floats = [self.rows[name] for name in spaces.input_fields if self.rows[name].dtype.kind == "f"]
        self._categories = [
            (self.rows[name], *np.cumsum(part.ranges, 1).T.reshape(2, *part.shape))
            for name, part in zip(spaces.input_fields, spaces.inputs, strict=True)
            if part.ranges
        ]

    def reset(self, reset_states: Mapping[int, ResetState]) -> None:
        """Begins an episode in each of the streams named. The first call must name them all."""
        for stream, reset_state in reset_states.items():
            self._set_reset_state(stream, reset_state)
        self._reset(reset_states)
        self._check_observations()

    def step(self, actions: Sequence[int], active: Sequence[int] | None = None) -> None:
        """Takes one action index for every stream. Streams that are not `active` may be left as they are."""
        self.send(actions, active)
        self.receive()

    def newest(self) -> tuple[Rows, range]:
        """The rows that the latest step brought, and their streams."""
        return self.rows, range(len(self.rows))

    def replay(self, seed: int, actions: Sequence[int]) -> Iterator[None]:
        """Plays one episode in the only stream, and yields at each of its rows."""
        self.reset({0: seed})
        yield
        for action in actions:
            if self.ended[0]:
                return
            self.step([action])
            yield

    def send(self, actions: Sequence[int], active: Sequence[int] | None = None) -> None:
        """The first half of `step`. Threads and workers may set to work, but nothing here changes until `receive`."""
        self._actions, self._active = actions, range(len(self.rows)) if active is None else active
        if self._reseeding:
            self._active = [stream for stream in self._active if stream not in self._reseeding]
        self._send(actions, self._active)

    def receive(self) -> None:
        reseeding, self._reseeding = self._reseeding, {}
        for stream in self._active:
            self.action_histories[stream].append(self._actions[stream])
        self._receive(self._active)
        self._check_observations()
        if reseeding:
            self.reset(reseeding)

    def break_off(self, stream: int, seed: int) -> None:
        """Drops an episode. The next step begins another."""
        self._reseeding[stream] = seed

    def restore(self, reset_states: Sequence[ResetState], action_histories: Sequence[Sequence[int]]) -> None:
        """Plays each stream's trail from its origin. The trails end together, as some envs can only step together."""
        self.reset(dict(enumerate(reset_states)))
        longest = max(map(len, action_histories))
        for left in range(longest, -1, -1):
            if left < longest and (
                due := {
                    s: reset_states[s]
                    for s, action_history in enumerate(action_histories)
                    if len(action_history) == left
                }
            ):
                self.reset(due)
            if left:
                actions = [
                    action_history[-left] if len(action_history) >= left else 0 for action_history in action_histories
                ]
                self.step(
                    actions,
                    [stream for stream, action_history in enumerate(action_histories) if len(action_history) >= left],
                )
        self.finished.clear()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _reset(self, reset_states: Mapping[int, ResetState]) -> None: ...

    @abstractmethod
    def _send(self, actions: Sequence[int], active: Sequence[int]) -> None: ...

    @abstractmethod
    def _receive(self, active: Sequence[int]) -> None: ...

    def _set_reset_state(self, stream: int, reset_state: ResetState) -> None:
        self.reset_states[stream], self.action_histories[stream] = reset_state, array("h")
        self._reseeding.pop(stream, None)

    def _begin(self, stream: int, observation: Any, mask: Any = True) -> None:
        self.scores[stream], self.lengths[stream] = 0.0, 0
        self._write(stream, observation, mask, 0.0, False, False)

    def _advance(
        self, stream: int, observation: Any, reward: float, points: float, terminal: bool, last: bool, mask: Any = True
    ) -> None:
        """The agent learns from the reward, and the points make the score."""
        self.steps += 1
        if not math.isfinite(reward):
            raise RunError(f"The env gave a reward of {reward} at step {self.steps:,}.")
        self.scores[stream] += points
        self.lengths[stream] += 1
        if last:
            self.finished.append(
                Episode(self.steps, stream, self.scores[stream], self.lengths[stream], self._actions[stream])
            )
            if len(self.action_histories[stream]) >= self._reseed_every:
                self.break_off(stream, derive_seed(0, f"after {self.reset_states[stream]}"))
        self._write(
            stream, observation, mask, max(-self._reward_limit, min(self._reward_limit, reward)), terminal, last
        )

    def _write(self, stream: int, observation: Any, mask: Any, reward: float, terminal: bool, last: bool) -> None:
        if self.spaces.masked and not last and not np.any(mask):
            raise RunError(f"The env's action mask allows no action at step {self.steps:,}.")
        self.ended[stream] = last
        inputs = [part.pick(observation) for part in self.spaces.inputs]
        try:
            self.rows[stream] = (*inputs, mask, reward, self.lengths[stream], last, terminal, 0)
        except (ValueError, TypeError, OverflowError) as error:
            raise RunError(f"The observation at step {self.steps:,} does not fit observation_space: {error}") from None

    def _check_observations(self) -> None:
        for values in self._floats:
            if np.count_nonzero(np.isfinite(values)) < values.size:  # quicker than `all`
                raise RunError(f"The env gave an observation with NaN or infinity at step {self.steps:,}.")
        for values, first, end in self._categories:
            if ((values < first) | (values >= end)).any():
                raise RunError(f"The observation at step {self.steps:,} lies outside observation_space: {values}.")


class EnvFactory(ABC):
    """One configured env, in each of the forms that it is used in."""

    spaces: Spaces
    traits: EnvTraits
    seen_part: tuple[slice, slice] | None = None  # of a video's frame, if the observation is made from that
    _statistics: NormalizerStats | None = None

    def frozen(self, statistics: NormalizerStats) -> Self:
        """The same env, whose normalising wrappers keep to these statistics."""
        twin = copy(self)
        twin._statistics = statistics
        return twin

    @abstractmethod
    def vector_env(self, count: int) -> VectorEnv: ...

    @abstractmethod
    def single(self) -> gymnasium.Env[Any, Any]:
        """A plain Gymnasium env with the same preprocessing, and no frame stack."""

    @abstractmethod
    def video_frames(self, seed: int, actions: Sequence[int], observed: bool) -> Iterator[Rendering]:
        """Plays an episode again. Unless it is `observed`, a shot with a frame may have rows of another kind."""

    @abstractmethod
    def action_names(self) -> list[str]: ...

    @abstractmethod
    def steps_per_second(self) -> float:
        """The env's natural speed."""
