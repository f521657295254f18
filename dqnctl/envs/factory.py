"""One configured env, in each of the forms that it is used in."""

import math
import traceback
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import closing
from copy import copy
from typing import Any, Self

import gymnasium
import numpy as np

from dqnctl.config import schema
from dqnctl.config.unused import EnvTraits
from dqnctl.core import user_code
from dqnctl.core.seeds import global_seed
from dqnctl.core.spaces import Spaces
from dqnctl.envs.names import default_feature_names
from dqnctl.envs.normalizers import NormalizerStats
from dqnctl.envs.states import encode
from dqnctl.envs.vector import VectorEnv
from dqnctl.errors import InputError, RunError

CHECK_STEPS = 12


class EnvFactory(ABC):
    spaces: Spaces
    traits: EnvTraits
    metadata: Mapping[str, Any] = {}  # the env's
    _config: schema.Env
    _action_names: list[str]  # the env's own
    _feature_names: list[str] | None = None
    _statistics: NormalizerStats | None = None

    @property
    def seen_part(self) -> tuple[slice, slice] | None:
        """Of a video's frame, if the observation is made from that."""
        return None

    def frozen(self, statistics: NormalizerStats) -> Self:
        """The same env, whose normalising wrappers keep to these statistics."""
        twin = copy(self)
        twin._statistics = statistics
        return twin

    @abstractmethod
    def vector_env(self, count: int) -> VectorEnv: ...

    @abstractmethod
    def rendered_env(self) -> VectorEnv:
        """One stream whose `rendering()` has a frame, so that an episode can be drawn while it is played."""

    @abstractmethod
    def single(self) -> gymnasium.Env[Any, Any]:
        """A plain Gymnasium env with the same preprocessing, and no frame stack."""

    def action_names(self) -> list[str]:
        return self._config.action_names or self._action_names

    def feature_names(self) -> list[str]:
        """One for each number of the observation, with the inputs flattened and in turn."""
        return self._config.feature_names or self._feature_names or default_feature_names(self.spaces)

    def refuse_wrong_names(self) -> None:
        counts = {"feature": sum(math.prod(x.shape) for x in self.spaces.inputs), "action": len(self.spaces.actions)}
        for kind, count in counts.items():
            if (names := getattr(self._config, f"{kind}_names")) and len(names) != count:
                raise InputError(
                    f"env.{kind}_names needs {count:,} names, one for each {kind}, and has {len(names):,}."
                )

    @abstractmethod
    def steps_per_second(self) -> float:
        """The env's natural speed."""

    def check(self) -> None:
        """Takes a few steps and renders. Whatever goes wrong is raised as an InputError of one line."""
        try:
            with global_seed(0), closing(self.rendered_env()) as env:
                env.reset({0: 0})
                for step in range(CHECK_STEPS):
                    legal = np.flatnonzero(env.rows["mask"][0] | env.ended[0])
                    env.step([legal[step % len(legal)]])
                env.rendering()
                if env.saves_state:
                    encode(env.states())
        except Exception as error:
            raise InputError(" ".join(_described(error).split())) from None


def _described(error: Exception) -> str:
    if isinstance(error, InputError | RunError):
        return str(error)
    fault = f"{type(error).__name__}: {error}".rstrip(".: ")
    if not (theirs := user_code.their_traceback(error)):
        return f"The env failed in its first steps with {fault}."
    frames = traceback.extract_tb(theirs)
    frame = [frame for frame in frames if frame.filename == frames[0].filename][-1]
    return f"The env failed in its first steps with {fault}. Fix `{frame.name}` at {frame.filename}:{frame.lineno}."
