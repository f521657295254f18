"""Plain Gymnasium envs that are stepped in turn, in this process or in a worker."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress
from operator import or_
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from numpy.typing import NDArray

from dqnctl.core.signals import called_exit
from dqnctl.core.spaces import Input, Rows, Spaces, require_fit
from dqnctl.envs.adapter import numbers_in, refusing_exit
from dqnctl.envs.managed import ManagedEnv, Outcome
from dqnctl.envs.normalizers import NormalizerStats
from dqnctl.envs.vector import ResetState
from dqnctl.errors import RunError

EVERY = slice(None)


class Report(NamedTuple):
    """What a step or a reset brought besides rows and points, by stream."""

    reset_states: dict[int, ResetState]  # of the episodes that began
    last_infos: dict[int, dict[str, float]]  # of those that ended
    statistics: dict[int, NormalizerStats]


class SyncEnvs:
    """Writes what its envs give into `rows` and `points`, a column at a time."""

    def __init__(
        self, make: Callable[[], gymnasium.Env[Any, Any]], spaces: Spaces, rows: Rows, points: NDArray[np.float64]
    ) -> None:
        self._spaces, self._points, self._began = spaces, points, dict[int, ResetState]()
        self.envs: list[ManagedEnv] = []
        try:
            for stream in range(len(rows)):
                self.envs.append(ManagedEnv(make(), spaces, partial(self._began.__setitem__, stream)))
        except BaseException:
            self.close()
            raise
        self._inputs = [(part, rows[name]) for name, part in zip(spaces.input_fields, spaces.inputs, strict=True)]
        self._masks, self._rewards, self._terminal, self._last = (
            rows[x] for x in ("mask", "reward", "terminal", "last")
        )
        self._takes_indices = spaces.actions == tuple(range(len(spaces.actions)))
        self._wrapped, self._normalizes = bool(self.envs[0].raw_rewards), bool(self.envs[0].normalizers)

    def reset(self, reset_states: Mapping[int, ResetState]) -> Report | None:
        streams = sorted(reset_states)
        with refusing_exit():
            outcomes = [self.envs[stream].reset(reset_states[stream]) for stream in streams]
        return self._write(streams, outcomes)

    def send(self, actions: Sequence[int], active: Sequence[int]) -> None:
        self._actions, self._active = actions, active

    def receive(self) -> Report | None:
        envs, actions = self.envs, self._actions if self._takes_indices else [*map(self._spaces.action, self._actions)]
        try:
            outcomes = [envs[stream].step(actions[stream]) for stream in self._active]
        except SystemExit as request:  # unlike `refusing_exit`, this costs no time
            raise called_exit(request) from request
        return self._write(self._active, outcomes)

    def info(self, stream: int) -> dict[str, float]:
        return numbers_in(self._infos[self._streams.index(stream)])

    def states(self) -> list[Any]:
        return [env.state_dict() for env in self.envs]

    def load_states(self, states: Sequence[Any]) -> Report:
        for env, state in zip(self.envs, states, strict=True):
            env.load_state_dict(state)
        return Report({}, {}, {stream: env.normalizers.read() for stream, env in enumerate(self.envs)})

    def close(self) -> None:
        for env in self.envs:
            env.env.close()

    def _write(self, streams: Sequence[int], outcomes: list[Outcome]) -> Report | None:
        if not outcomes:
            return None
        envs, (observations, rewards, terminated, truncated, infos) = self.envs, zip(*outcomes)  # noqa: B905
        where: Any = EVERY if len(streams) == len(envs) else streams
        self._streams, self._infos = streams, infos
        for part, column in self._inputs:
            column[where] = _stacked(part, observations, column.dtype)
        if self._spaces.masked:
            for stream, observation, info in zip(streams, observations, infos, strict=True):
                self._masks[stream] = envs[stream].read_mask(observation, info)
        self._rewards[where] = rewards
        self._points[where] = [envs[s].raw_rewards.take() for s in streams] if self._wrapped else rewards  # type: ignore[union-attr]
        last_infos = {}
        if any(terminated) or any(truncated):
            self._terminal[where] = terminated
            self._last[where] = last = [*map(or_, terminated, truncated)]
            for index in compress(range(len(last)), last):
                envs[streams[index]].end()
                if infos[index]:
                    last_infos[streams[index]] = numbers_in(infos[index])
        elif self._began:  # no other stream's flags can be set
            self._terminal[where] = self._last[where] = False
        if not (self._began or last_infos or self._normalizes):
            return None
        statistics = {stream: envs[stream].normalizers.read() for stream in streams} if self._normalizes else {}
        report = Report(self._began.copy(), last_infos, statistics)
        self._began.clear()
        return report


def _stacked(part: Input, observations: Sequence[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    try:
        picked = [*map(part.pick, observations)] if part.path else observations
        try:
            values = np.array(picked)
        except ValueError:  # a number in one stream, say, and an array of one number in another
            values = np.array([np.reshape(value, part.shape) for value in picked])
        if values.shape[1:] != part.shape:
            values = values.reshape(len(picked), *part.shape)
        return values if values.dtype is dtype else require_fit(values, dtype)
    except (ValueError, TypeError, LookupError) as error:
        raise RunError(f"An observation does not fit observation_space: {error}") from None
