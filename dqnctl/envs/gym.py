"""Any Gymnasium env."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box

from dqnctl.config import schema
from dqnctl.config.unused import EnvTraits
from dqnctl.core import user_code
from dqnctl.core.sources import Source
from dqnctl.core.spaces import Spaces
from dqnctl.envs.making import find_spec, has_bounded_values, has_image, make_env
from dqnctl.envs.masks import has_mask
from dqnctl.envs.normalizers import NormalizerStats
from dqnctl.envs.spaces import actions_of, inputs_of
from dqnctl.envs.subprocesses import SubprocessEnvs
from dqnctl.envs.sync import Reset, SyncEnvs
from dqnctl.envs.vector import EnvFactory, Rendering, ResetState, VectorEnv
from dqnctl.errors import InputError

ACTION_NAMES = {  # of Gymnasium's own envs, which do not tell
    "CartPole": "left right",
    "MountainCar": "left coast right",
    "LunarLander": "idle left main right",
    "FrozenLake": "left down right up",
    "CliffWalking": "up right down left",
    "Taxi": "south north east west pickup dropoff",
    "Blackjack": "stick hit",
}


class GymEnvFactory(EnvFactory):
    def __init__(self, config: schema.Env) -> None:
        self._config, self._spec = config, find_spec(config.id)
        try:
            with self.single() as env:
                observation, info = _first_reset(env)
                named = env.has_wrapper_attr("get_action_meanings")
                self._meanings = [*map(str, env.get_wrapper_attr("get_action_meanings")())] if named else []
                masks = has_mask(env, observation, info)
        except gymnasium.error.DependencyNotInstalled as error:
            advice = 'Run `pip install "gymnasium[box2d]"`.' if "Box2D" in str(error) else error
            raise InputError(f"{config.id} needs a package that is missing. {advice}") from error
        except Exception as error:  # bad arguments show as any kind of exception
            if isinstance(error, InputError) or user_code.their_traceback(error):
                raise
            raise InputError(f"Cannot make {config.id}: {error}") from error
        self._metadata = env.metadata
        self.spaces = Spaces(
            inputs=tuple(inputs_of(env.observation_space, images=config.image is not None)),
            actions=actions_of(env.action_space, config.action_bins),
            masked=config.action_mask and masks,
            action_dtype=np.dtype(env.action_space.dtype).name,
            action_shape=env.action_space.shape or (),
        )
        _check_first_observation(self.spaces, observation)
        self.traits = EnvTraits(
            atari=False,
            image=has_image(env),
            mask=masks,
            box_actions=isinstance(env.action_space, Box),
            bounded_values=has_bounded_values(env),
            states=self.spaces.states,
            actions=len(self.spaces.actions),
        )

    def vector_env(self, count: int) -> VectorEnv:
        config = self._config
        if not config.workers:
            return GymVectorEnv(
                SyncEnvs(self.single, self.spaces, range(count)), self.spaces, count, config.reward_clip
            )
        # A worker imports named code itself, but knows nothing of what this process has registered.
        spec = None if user_code.place_of(config.id) else self._spec
        open_envs = partial(_open_in_worker, user_code.copies, spec, config, self._statistics, self.spaces)
        workers = SubprocessEnvs(open_envs, count, min(count, config.workers))
        return GymVectorEnv(workers, self.spaces, count, config.reward_clip)

    def single(self, **extra_kwargs: Any) -> gymnasium.Env[Any, Any]:
        return make_env(self._spec, self._config, self._statistics, **extra_kwargs)

    def video_frames(self, seed: int, actions: Sequence[int], observed: bool) -> Iterator[Rendering]:
        for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):  # pygame then needs no display or sound card
            os.environ.setdefault(driver, "dummy")
        draws = "rgb_array" in self._metadata.get("render_modes", ())
        env = self.single(render_mode="rgb_array") if draws else self.single()
        envs = SyncEnvs(lambda: env, self.spaces, [0])
        with closing(GymVectorEnv(envs, self.spaces, 1, self._config.reward_clip)) as streams:
            for _ in streams.replay(seed, actions):
                frame = np.array(env.render(), np.uint8)[..., :3] if draws else None
                yield Rendering(frame, streams.rows.copy(), streams.scores[0])

    def action_names(self) -> list[str]:
        family = self._spec.name.removesuffix("NoVelocity")
        if len(names := self._meanings or ACTION_NAMES.get(family, "").split()) == len(self.spaces.actions):
            return names
        return [", ".join(f"{number:.3g}" for number in np.ravel(action)) for action in self.spaces.actions]

    def steps_per_second(self) -> float:
        return (self._metadata.get("render_fps") or 30) / self._config.action_repeat


def _first_reset(env: gymnasium.Env[Any, Any]) -> tuple[Any, dict[str, Any]]:
    outcome = env.reset(seed=0)
    if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], dict)):
        raise InputError("The env's reset must return (observation, info), as Gymnasium has it.")
    return outcome


def _check_first_observation(spaces: Spaces, observation: Any) -> None:
    for part in spaces.inputs:
        name = "".join(f"[{key!r}]" for key in part.path)
        try:
            shape = np.shape(part.pick(observation))
        except (LookupError, TypeError):
            raise InputError(f"The env's observation has no {name}, which its observation_space has.") from None
        if shape != part.shape and (shape, part.shape) != ((), (1,)):
            raise InputError(f"The env's observation{name} is shaped {shape}, and its observation_space {part.shape}.")


def _open_in_worker(
    envs: dict[str, Source],
    spec: EnvSpec | None,
    config: schema.Env,
    frozen: NormalizerStats | None,
    spaces: Spaces,
    streams: range,
) -> SyncEnvs:
    user_code.trust([config.id, *(wrapper.type for wrapper in config.wrappers)], remember=False)  # as the parent did
    user_code.copies.update(envs)
    return SyncEnvs(partial(make_env, spec or find_spec(config.id), config, frozen), spaces, streams)


class GymVectorEnv(VectorEnv):
    def __init__(self, envs: SyncEnvs | SubprocessEnvs, spaces: Spaces, count: int, reward_clip: bool) -> None:
        super().__init__(spaces, count, reward_clip)
        self._envs = envs

    def close(self) -> None:
        self._envs.close()

    def _reset(self, reset_states: Mapping[int, ResetState]) -> None:
        self._envs.send({stream: Reset(reset_state) for stream, reset_state in reset_states.items()})
        self._receive(list(reset_states))

    def _send(self, actions: Sequence[int], active: Sequence[int]) -> None:
        self._envs.send({stream: Reset(None) if self.ended[stream] else actions[stream] for stream in active})

    def _receive(self, active: Sequence[int]) -> None:
        for stream, outcome in self._envs.receive().items():
            reset_state, observation, mask, self.statistics[stream], reward, points, terminal, last = outcome
            if reset_state is None:
                self._advance(stream, observation, reward, points, terminal, last, mask)
            else:
                self._set_reset_state(stream, reset_state)
                self._begin(stream, observation, mask)
