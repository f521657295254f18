"""Any Gymnasium env."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from dqnctl.config import schema
from dqnctl.config.unused import EnvTraits
from dqnctl.core import user_code
from dqnctl.core.boards import has_grid, is_board
from dqnctl.core.progress import RunWarning
from dqnctl.core.sources import Source
from dqnctl.core.spaces import Input, Spaces, require_fit
from dqnctl.envs import names
from dqnctl.envs.adapter import refusing_exit
from dqnctl.envs.factory import EnvFactory
from dqnctl.envs.making import has_bounded_values, has_image, make_env
from dqnctl.envs.managed import saves_state
from dqnctl.envs.masks import has_mask
from dqnctl.envs.normalizers import NormalizerStats, layers
from dqnctl.envs.registry import Lender, find_spec
from dqnctl.envs.rendering import Renderer, can_render, draw_offscreen
from dqnctl.envs.spaces import action_fields, has_box_actions, inputs_of, unusable_entries
from dqnctl.envs.subprocesses import SubprocessEnvs
from dqnctl.envs.sync import Report, SyncEnvs
from dqnctl.envs.vector import Frame, ResetState, VectorEnv
from dqnctl.errors import InputError, RunError


class GymEnvFactory(EnvFactory):
    def __init__(self, config: schema.Env) -> None:
        self._config, self._spec = config, find_spec(config.id)
        if config.workers and isinstance(self._spec.entry_point, Lender):
            raise InputError("An env instance cannot go to env.workers. Pass a function that makes the env.")
        try:
            with refusing_exit(), self.single() as env:
                self._examine(env)
        except gymnasium.error.DependencyNotInstalled as error:
            advice = 'Run `pip install "gymnasium[box2d]"`.' if "Box2D" in str(error) else error
            raise InputError(f"{config.id} needs a package that is missing. {advice}") from error
        except RunError as error:
            raise InputError(str(error)) from None
        except Exception as error:  # bad arguments show as any kind of exception
            if isinstance(error, InputError) or user_code.their_traceback(error):
                raise
            raise InputError(f"Cannot make {config.id}: {error}") from error

    def vector_env(self, count: int) -> VectorEnv:
        config = self._config
        if not config.workers:
            return GymVectorEnv(self, self.single, count)
        # A worker imports named code itself, but knows nothing of what this process has registered.
        spec = None if user_code.place_of(config.id) else self._spec
        make = partial(_make_in_worker, user_code.copies, spec, config, self._statistics)
        return GymVectorEnv(self, make, count, min(count, config.workers))

    def rendered_env(self) -> VectorEnv:
        draw_offscreen()
        env = make_env(self._spec, self._config, self._statistics, rendered=self._renders)
        return GymVectorEnv(self, lambda: env, 1, renderer=Renderer(env) if self._renders else None)

    def single(self) -> gymnasium.Env[Any, Any]:
        return make_env(self._spec, self._config, self._statistics)

    def steps_per_second(self) -> float:
        return self._frames_per_second / self._config.action_repeat

    def _examine(self, env: gymnasium.Env[Any, Any]) -> None:
        config, (observation, info) = self._config, env.reset(seed=0)
        masks = has_mask(env, observation, info)
        inputs = inputs_of(env.observation_space, images=config.image is not None)
        self.spaces = Spaces(
            inputs=tuple(_checked(part, observation) for part in inputs),
            masked=config.action_mask and masks,
            **action_fields(env.action_space, config.action_bins),
        )
        if unusable := ", ".join(unusable_entries(env.observation_space)):
            if not self.spaces.inputs:
                raise InputError(
                    f"A network cannot take {unusable}. Turn it into numbers with env.wrappers, such as "
                    "TransformObservation."
                )
            _warn_once(f"The agent does not see {unusable} of {config.id}, since a network cannot take it.")
        self.traits = EnvTraits(
            atari=False,
            image=has_image(env),
            mask=masks,
            box_actions=has_box_actions(env.action_space),
            bounded_values=has_bounded_values(env),
            values=any(part.kind == "values" for part in self.spaces.inputs),
            grid=any(map(has_grid, self.spaces.inputs)),
            board=any(map(is_board, self.spaces.inputs)),
            states=self.spaces.states,
            actions=len(self.spaces.actions),
        )
        self._action_names = names.action_names(env, self.spaces)
        self._feature_names = names.given_feature_names(env, self.spaces)
        self.metadata = env.metadata
        self._frames_per_second: float = env.metadata.get("render_fps") or 30
        self._renders, self.saves_state = can_render(env), saves_state(env)
        self.time_limited = any(isinstance(layer, gymnasium.wrappers.TimeLimit) for layer in layers(env))
        self.reward_clip = config.reward_clip


def _checked(part: Input, observation: Any) -> Input:
    """Holds an input against the first observation. Whole numbers that are none lose their `levels`."""
    name = "".join(f"[{key!r}]" for key in part.path)
    try:
        values = np.asarray(part.pick(observation))
    except (LookupError, TypeError):
        raise InputError(f"The env's observation has no {name}, which its observation_space has.") from None
    if values.shape != part.shape and {values.shape, part.shape} != {(), (1,)}:
        raise InputError(
            f"The env's observation{name} is shaped {values.shape}, and its observation_space {part.shape}."
        )
    try:
        values = require_fit(values, np.dtype(part.dtype))
    except ValueError as error:
        raise InputError(f"The env's observation{name} does not fit observation_space: {error}") from None
    return part if part.levels is None or (values == values.astype(np.int64)).all() else replace(part, levels=None)


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RunWarning, stacklevel=2)


def _make_in_worker(
    copies: dict[str, Source], spec: EnvSpec | None, config: schema.Env, frozen: NormalizerStats | None
) -> gymnasium.Env[Any, Any]:
    user_code.trust([config.id, *(wrapper.type for wrapper in config.wrappers)], remember=False)  # as the parent did
    user_code.copies.update(copies)
    return make_env(spec or find_spec(config.id), config, frozen)


class GymVectorEnv(VectorEnv):
    def __init__(
        self, factory: GymEnvFactory, make: Any, count: int, workers: int = 0, renderer: Renderer | None = None
    ) -> None:
        super().__init__(factory.spaces, count, factory.reward_clip)
        self.time_limited, self.saves_state, self._renderer = factory.time_limited, factory.saves_state, renderer
        shared = (make, self.spaces, self.rows, self._points)
        self._envs = SubprocessEnvs(*shared, workers, overlap=not self.saves_state) if workers else SyncEnvs(*shared)

    def info(self, stream: int) -> dict[str, float]:
        return self._envs.info(stream)

    def states(self) -> list[Any]:
        return self._envs.states()

    def close(self) -> None:
        self._envs.close()

    def _reset(self, reset_states: Mapping[int, ResetState]) -> None:
        if report := self._envs.reset(reset_states):
            self._take(report)

    def _send(self, actions: Any, active: Sequence[int]) -> None:
        self._envs.send(actions.tolist() if isinstance(actions, np.ndarray) else actions, active)

    def _receive(self, active: Sequence[int]) -> None:
        if report := self._envs.receive():
            self._take(report)
        self._last_infos = report.last_infos if report else {}

    def _render(self) -> Frame | None:
        return self._renderer() if self._renderer else None

    def _load_states(self, states: Sequence[Any]) -> None:
        self._take(self._envs.load_states(states))

    def _take(self, report: Report) -> None:
        for stream, reset_state in report.reset_states.items():
            self._set_reset_state(stream, reset_state)
        for stream, statistics in report.statistics.items():
            self.statistics[stream] = statistics
