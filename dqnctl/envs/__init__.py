"""Gymnasium and Atari envs behind one interface. Nothing here imports torch."""

import dqnctl.tasks  # noqa: F401  (registers our own envs)
from dqnctl.config import schema
from dqnctl.config.atari import registration
from dqnctl.envs.atari import AtariSource
from dqnctl.envs.gym import GymSource
from dqnctl.envs.normalizers import Statistics, pooled
from dqnctl.envs.streams import Source

__all__ = ["Source", "Statistics", "open_source", "pooled"]


def open_source(config: schema.Env) -> Source:
    game = registration(config.id)
    return AtariSource(config, game) if game else GymSource(config)
