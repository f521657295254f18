"""The one place where settings become objects."""

from dqnctl.builder.network import build_network
from dqnctl.builder.parts import Parts, build_actor, build_agent

__all__ = ["Parts", "build_actor", "build_agent", "build_network"]
