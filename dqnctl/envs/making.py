"""Makes one Gymnasium env, with its preprocessing."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.spaces import Box
from gymnasium.wrappers import RescaleObservation, TimeLimit

from dqnctl.config import schema
from dqnctl.config.kinds import is_code
from dqnctl.core import user_code
from dqnctl.envs.adapter import Adapter, refusing_exit, takes
from dqnctl.envs.normalizers import Normalizers, NormalizerStats
from dqnctl.envs.rendering import MODE
from dqnctl.envs.spaces import inputs_of
from dqnctl.envs.wrappers import ActionRepeat, PrepareImages, RawRewards

HUGE = 1e30  # many envs write the largest float where they mean infinity


def make_env(
    spec: EnvSpec, config: schema.Env, frozen: NormalizerStats | None = None, rendered: bool = False
) -> gymnasium.Env[Any, Any]:
    """With `frozen`, its normalising wrappers keep to these statistics."""
    kwargs: dict[str, Any] = {"disable_env_checker": True, **config.kwargs}
    limit = kwargs.pop("max_episode_steps", None) or spec.max_episode_steps or 0
    if config.max_episode_steps:
        limit = config.max_episode_steps * config.action_repeat
    env: gymnasium.Env[Any, Any] = Adapter(_make_bare(spec, kwargs, rendered))
    if limit > 0:
        env = TimeLimit(env, limit)
    if config.wrappers:
        env = RawRewards(env)
    for wrapper in config.wrappers:
        env = user_code.construct(_wrapper_class(wrapper.type), env, **wrapper.kwargs)
    if frozen is not None:
        Normalizers(env).freeze(frozen)
    if config.action_repeat > 1:
        env = ActionRepeat(env, config.action_repeat)
    if config.scale_observations and has_bounded_values(env):
        env = RescaleObservation(env, np.float32(-1), np.float32(1))
    if config.image and has_image(env):
        env = PrepareImages(env, config.image)
    return env


def _make_bare(spec: EnvSpec, kwargs: dict[str, Any], rendered: bool) -> gymnasium.Env[Any, Any]:
    """Without Gymnasium's usual wrappers, which would stumble over an env that needs the adapter."""
    maker: Any = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    if rendered and takes(maker, "render_mode", by_kwargs=isinstance(maker, type)):
        kwargs = kwargs | {"render_mode": MODE}
    with refusing_exit(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*render_modes")  # an env need not list any
        env = gymnasium.make(replace(spec, max_episode_steps=None, order_enforce=False), **kwargs)
    if rendered:
        with suppress(AttributeError):  # a property, which the env has set from the argument
            env.unwrapped.render_mode = MODE
    return env


def has_image(env: gymnasium.Env[Any, Any]) -> bool:
    return any(part.kind == "image" for part in inputs_of(env.observation_space, images=True))


def has_bounded_values(env: gymnasium.Env[Any, Any]) -> bool:
    space = env.observation_space
    if not (isinstance(space, Box) and np.issubdtype(space.dtype, np.floating)):
        return False
    return bool(np.all((space.low > -HUGE) & (space.low < space.high) & (space.high < HUGE)))


def _wrapper_class(name: str) -> type[Any]:
    if not is_code(name):
        user_code.trust([name := f"gymnasium.wrappers:{name}"], remember=False)
    return user_code.import_class(name, gymnasium.Wrapper)
