"""Copies of an env that step together and report in rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dqnctl.core.seeds import derive_seed
from dqnctl.core.spaces import Rows, Spaces
from dqnctl.envs.history import ActionHistory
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
    info: dict[str, float]  # the numbers and flags in the env's last `info`


class Rendering(NamedTuple):
    """One step of a video."""

    frame: Frame | None  # None if the env draws nothing
    rows: Rows  # of one stream
    score: float


class VectorEnv(ABC):
    """After `reset` or `step`, `rows` holds each stream's newest row.

    The step after a `last` row ignores its action and begins the next episode. It is not counted in `steps`.
    A stream's reset state and its action history are enough to bring another env to where it is.

    A subclass writes what its envs give: each row's inputs, `mask`, `reward`, `terminal` and `last`, and `_points`.
    Where an episode begins, the last four are zero. All else is done here, for all streams at once.
    """

    time_limited = True  # False if an episode might go on for ever
    saves_state = False  # whether `states` and `load_states` work

    def __init__(self, spaces: Spaces, count: int, reward_clip: bool, reseed_every: float = math.inf) -> None:
        self.spaces = spaces
        self.rows = rows = np.zeros(count, spaces.row)
        rows["mask"] = True
        self.steps = 0
        self.ended: NDArray[np.bool_] = rows["last"]
        self.finished: list[Episode] = []  # for the caller to empty
        self.reset_states: list[ResetState] = [0] * count
        self.statistics: list[NormalizerStats] = [[] for _ in range(count)]
        self.history = ActionHistory(count)
        self._points = np.zeros(count)  # the env's own rewards, which make the score
        self._last_infos: Mapping[int, dict[str, float]] = {}  # of the streams that have just ended
        self._scores, self._lengths, self._rewards = np.zeros(count), rows["episode_step"], rows["reward"]
        self._all, self._ones = range(count), np.ones(count, np.int32)
        self._reseed_every, self._reseeding = reseed_every, dict[int, int]()
        self._reward_clip = reward_clip
        self._floats = [rows[name] for name in spaces.input_fields if rows[name].dtype.kind == "f"]
        self._categories = [
            (rows[name], *np.cumsum(part.ranges, 1).T.reshape(2, *part.shape))
            for name, part in zip(spaces.input_fields, spaces.inputs, strict=True)
            if part.ranges
        ]

    @property
    def scores(self) -> list[float]:
        """Of the episodes in progress, from the env's own rewards."""
        return self._scores.tolist()

    @property
    def points(self) -> NDArray[np.float64]:
        """The env's own rewards for the latest step, before any wrapper or clipping."""
        return self._points

    @property
    def lengths(self) -> list[int]:
        return self._lengths.tolist()

    def reset(self, reset_states: Mapping[int, ResetState]) -> None:
        """Begins an episode in each of the streams named. The first call must name them all."""
        for stream, reset_state in reset_states.items():
            self._set_reset_state(stream, reset_state)
            self._reseeding.pop(stream, None)
            self._scores[stream] = self._lengths[stream] = 0
        self._reset(reset_states)
        self._check_rows()

    def step(self, actions: Sequence[int] | NDArray[np.integer], active: Sequence[int] | None = None) -> None:
        """Takes one action index for every stream. A stream that is not `active` needs a reset before it plays on."""
        self.send(actions, active)
        self.receive()

    def send(self, actions: Sequence[int] | NDArray[np.integer], active: Sequence[int] | None = None) -> None:
        """The first half of `step`. Threads and workers may start, but nothing here changes until `receive`."""
        self._active = self._all if active is None else sorted(active)
        if self._reseeding:
            self._active = [stream for stream in self._active if stream not in self._reseeding]
        self.history.stage(actions)
        self._send(actions, self._active)

    def receive(self) -> None:
        active, restarting, before = self._active, self.ended.nonzero()[0], self.steps
        self.history.commit()
        self._receive(active)
        moved, points = self._ones, self._points
        if len(active) < len(moved):
            moved = np.zeros_like(moved)
            moved[active] = 1
            points, restarting = points * moved, restarting[moved[restarting] > 0]
        self.steps += len(active) - len(restarting)
        self._check_rows()
        if self._reward_clip:
            self._rewards.clip(-1, 1, out=self._rewards)
        self._scores += points
        self._lengths += moved
        if len(restarting):
            self._scores[restarting] = self._lengths[restarting] = 0
        if self._reseeding:
            self.reset(dict(self._reseeding))
        if len(ending := self.ended.nonzero()[0]):
            self._finish(ending, moved, before)

    def info(self, stream: int) -> dict[str, float]:
        """The numbers and flags in the `info` of the step that this stream has just taken."""
        return {}

    def rendering(self) -> Rendering:
        """Of the first stream as it is now. Only an `EnvFactory.rendered_env` has a frame."""
        return Rendering(self._render(), self.rows[:1].copy(), self._scores.item(0))

    def break_off(self, stream: int, seed: int) -> None:
        """Drops an episode. The next step begins another."""
        self._reseeding[stream] = seed

    def restore(self, reset_states: Sequence[ResetState], histories: Sequence[Sequence[int]]) -> None:
        """Plays each stream's history from its reset state. They end together, as some envs can only step together."""
        lengths = np.array([*map(len, histories)])
        longest = lengths.max()
        starts, actions = longest - lengths, np.zeros((longest, len(histories)), np.int64)
        for stream, history in enumerate(histories):
            actions[starts[stream] :, stream] = history
        self.reset(dict(enumerate(reset_states)))
        for time, row in enumerate(actions):
            self.step(row, np.flatnonzero(starts <= time).tolist())
            if due := {stream: reset_states[stream] for stream in np.flatnonzero(starts == time + 1).tolist()}:
                self.reset(due)
        self.finished.clear()

    def states(self) -> list[Any]:
        """Each env's own state, from before the step that is under way."""
        raise NotImplementedError

    def load_states(self, states: Sequence[Any], rows: Rows, scores: Sequence[float]) -> None:
        """Puts back what `states`, `rows` and `scores` gave. It follows a reset."""
        self._load_states(states)
        self.rows[:], self._scores[:] = rows, scores

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _reset(self, reset_states: Mapping[int, ResetState]) -> None: ...

    @abstractmethod
    def _send(self, actions: Any, active: Sequence[int]) -> None: ...

    @abstractmethod
    def _receive(self, active: Sequence[int]) -> None: ...

    def _render(self) -> Frame | None:
        return None

    def _load_states(self, states: Sequence[Any]) -> None:
        raise NotImplementedError

    def _set_reset_state(self, stream: int, reset_state: ResetState) -> None:
        self.reset_states[stream] = reset_state
        self.history.clear(stream)

    def _finish(self, ending: NDArray[np.int64], moved: NDArray[np.int32], before: int) -> None:
        if self.steps - before == len(moved):  # the streams' steps are numbered in turn
            steps = ending + (before + 1)
        else:
            ending = ending[moved[ending] > 0]
            steps = np.minimum(moved, self._lengths).cumsum()[ending] + before
        columns = (steps, ending, self._scores[ending], self._lengths[ending], self.history.latest()[ending])
        infos = [self._last_infos.get(stream, {}) for stream in ending.tolist()]
        self.finished += map(Episode, *map(np.ndarray.tolist, columns), infos)
        if self._reseed_every < math.inf:
            for stream in ending[self.history.lengths()[ending] >= self._reseed_every].tolist():
                self.break_off(stream, derive_seed(0, f"after {self.reset_states[stream]}"))

    def _check_rows(self) -> None:
        # `count_nonzero` is several times quicker than `all` and `any` on small arrays.
        if np.count_nonzero(finite := np.isfinite(self._rewards)) < finite.size:
            raise RunError(f"The env gave a reward of {self._rewards[~finite][0]} at step {self.steps:,}.")
        for values in self._floats:
            if np.count_nonzero(np.isfinite(values)) < values.size:
                raise RunError(f"The env gave an observation with NaN or infinity at step {self.steps:,}.")
        for values, first, end in self._categories:
            if np.count_nonzero((values < first) | (values >= end)):
                raise RunError(f"The observation at step {self.steps:,} lies outside observation_space: {values}.")
        if self.spaces.masked and np.count_nonzero(self.rows["mask"].any(1) | self.ended) < len(self._all):
            raise RunError(f"The env's action mask allows no action at step {self.steps:,}.")
