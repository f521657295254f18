"""Gymnasium and Atari envs behind one interface. Nothing here imports torch."""

import dqnctl.tasks  # noqa: F401  (registers our own envs)
from dqnctl.config import schema
from dqnctl.config.atari import registration
from dqnctl.envs.atari import AtariEnvFactory
from dqnctl.envs.factory import EnvFactory
from dqnctl.envs.gym import GymEnvFactory
from dqnctl.envs.normalizers import NormalizerStats, pooled
from dqnctl.envs.registry import register_env

__all__ = ["EnvFactory", "NormalizerStats", "make_factory", "pooled", "register_env"]


def make_factory(config: schema.Env) -> EnvFactory:
    game = registration(config.id)
    factory = AtariEnvFactory(config, game) if game else GymEnvFactory(config)
    factory.refuse_wrong_names()
    return factory
