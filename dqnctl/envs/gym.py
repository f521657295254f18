"""Any registered Gymnasium env."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import RescaleObservation

from dqnctl.config import schema
from dqnctl.config.rules import EnvTraits
from dqnctl.core.spaces import Spaces
from dqnctl.envs.spaces import actions_of, inputs_of
from dqnctl.envs.streams import Frame, Source, Streams
from dqnctl.envs.wrappers import ActionRepeat, PrepareImages
from dqnctl.errors import InputError, did_you_mean

HUGE = 1e30  # many envs write the largest float where they mean infinity


class GymSource(Source):
    def __init__(self, config: schema.Env) -> None:
        self._config = config
        if config.id not in gymnasium.registry:
            raise InputError(f"No env is registered as {config.id}.{did_you_mean(config.id, gymnasium.registry)}")
        try:
            with self.single() as env:
                _, info = env.reset(seed=0)
        except gymnasium.error.DependencyNotInstalled as error:
            advice = 'Run `pip install "gymnasium[box2d]"`.' if "Box2D" in str(error) else error
            raise InputError(f"{config.id} needs a package that is missing. {advice}") from error
        except Exception as error:  # bad arguments show as any kind of exception
            raise InputError(f"Cannot make {config.id}: {error}") from error
        self._metadata = env.metadata
        self.traits = EnvTraits(
            atari=False,
            image=_has_image(env),
            mask="action_mask" in info,
            box_actions=isinstance(env.action_space, Box),
            bounded_values=_has_bounded_values(env),
        )
        self.spaces = Spaces(
            inputs=tuple(inputs_of(env.observation_space, images=config.image is not None)),
            actions=actions_of(env.action_space, config.action_bins),
            masked=config.action_mask and self.traits.mask,
            action_dtype=np.dtype(env.action_space.dtype).name,
            action_shape=env.action_space.shape or (),
        )

    def streams(self, count: int) -> Streams:
        return GymStreams([self.single() for _ in range(count)], self.spaces, self._config.reward_clip)

    def single(self, **extra_kwargs: Any) -> gymnasium.Env[Any, Any]:
        config = self._config
        kwargs: dict[str, Any] = {"disable_env_checker": True, **config.kwargs, **extra_kwargs}
        if config.max_episode_steps:
            kwargs["max_episode_steps"] = config.max_episode_steps * config.action_repeat
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*is out of date")  # presets name old versions on purpose
            env = gymnasium.make(config.id, **kwargs)
        if config.action_repeat > 1:
            env = ActionRepeat(env, config.action_repeat)
        if config.scale_observations and _has_bounded_values(env):
            env = RescaleObservation(env, np.float32(-1), np.float32(1))
        if config.image and _has_image(env):
            env = PrepareImages(env, config.image)
        return env

    def film(self, seed: int, actions: Sequence[int]) -> Iterator[tuple[Frame, float]]:
        if "rgb_array" not in self._metadata.get("render_modes", ()):
            raise InputError(f"{self._config.id} cannot be animated: it has no rgb_array render mode.")
        for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):  # pygame then needs no display or sound card
            os.environ.setdefault(driver, "dummy")
        with self.single(render_mode="rgb_array") as env:
            env.reset(seed=seed)
            score = 0.0
            yield cast(Frame, env.render()), score
            for action in actions:
                _, reward, terminated, truncated, _ = env.step(self.spaces.action(action))
                score += float(reward)
                yield cast(Frame, env.render()), score
                if terminated or truncated:
                    return

    def steps_per_second(self) -> float:
        return (self._metadata.get("render_fps") or 30) / self._config.action_repeat


def _has_image(env: gymnasium.Env[Any, Any]) -> bool:
    return any(part.kind == "image" for part in inputs_of(env.observation_space, images=True))


def _has_bounded_values(env: gymnasium.Env[Any, Any]) -> bool:
    space = env.observation_space
    if not (isinstance(space, Box) and np.issubdtype(space.dtype, np.floating)):
        return False
    return bool(np.all((space.low > -HUGE) & (space.low < space.high) & (space.high < HUGE)))


class GymStreams(Streams):
    """Steps the envs in turn, straight into the rows. A vector env would cost more than a quick env does."""

    def __init__(self, envs: list[gymnasium.Env[Any, Any]], spaces: Spaces, reward_clip: bool) -> None:
        super().__init__(spaces, len(envs), reward_clip)
        self._envs = envs

    def reset(self, seeds: Mapping[int, int]) -> None:
        for stream, seed in seeds.items():
            self._reset(stream, seed)

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _step(self, actions: Sequence[int], active: Sequence[int]) -> None:
        for stream in active:
            if self.ended[stream]:
                self._reset(stream, None)
                continue
            action = self.spaces.action(actions[stream])
            observation, reward, terminated, truncated, info = self._envs[stream].step(action)
            last = bool(terminated or truncated)
            self._advance(stream, observation, float(reward), bool(terminated), last, self._mask(info))

    def _reset(self, stream: int, seed: int | None) -> None:
        observation, info = self._envs[stream].reset(seed=seed)
        self._begin(stream, observation, self._mask(info))

    def _mask(self, info: dict[str, Any]) -> Any:
        return info.get("action_mask", True) if self.spaces.masked else True
