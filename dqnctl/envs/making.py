"""Makes one Gymnasium env, with its preprocessing."""

import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box
from gymnasium.wrappers import RescaleObservation

from dqnctl.config import schema
from dqnctl.config.kinds import is_code
from dqnctl.core import user_code
from dqnctl.envs.normalizers import Normalizers, NormalizerStats
from dqnctl.envs.spaces import inputs_of
from dqnctl.envs.wrappers import ActionRepeat, PrepareImages, RawRewards
from dqnctl.errors import InputError, did_you_mean

HUGE = 1e30  # many envs write the largest float where they mean infinity


def find_spec(env_id: str) -> EnvSpec:
    """From a registered id, or from a module or file and then an id that it registers or an env class in it."""
    place, _, name = env_id.rpartition(":")
    members = vars(user_code.import_place(env_id)) if place else {}
    if _is_env(members.get(name)):
        return EnvSpec(name, members[name])
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    if name in members:
        raise InputError(f"{name} in {place} must be a subclass of gymnasium.Env.")
    hint = did_you_mean(name, [*gymnasium.registry, *(key for key, member in members.items() if _is_env(member))])
    raise InputError(f"{place} has no env {name}.{hint}" if place else f"No env is registered as {name}.{hint}")


def make_env(
    spec: EnvSpec, config: schema.Env, frozen: NormalizerStats | None = None, **extra_kwargs: Any
) -> gymnasium.Env[Any, Any]:
    """With `frozen`, its normalising wrappers keep to these statistics."""
    kwargs: dict[str, Any] = {"disable_env_checker": True, **config.kwargs, **extra_kwargs}
    if config.max_episode_steps:
        kwargs["max_episode_steps"] = config.max_episode_steps * config.action_repeat
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*is out of date")  # presets name old versions on purpose
        env = gymnasium.make(spec, **kwargs)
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


def _is_env(member: object) -> bool:
    return isinstance(member, type) and issubclass(member, gymnasium.Env)
