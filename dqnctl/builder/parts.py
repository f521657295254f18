"""Puts the four parts together."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dqnctl.actor import Actor
from dqnctl.builder.learner import build_custom_loss, build_learner
from dqnctl.builder.memory import build_memory
from dqnctl.builder.network import build_network
from dqnctl.builder.policy import build_policy
from dqnctl.builder.shared import CPU, Schedules, compute_dtype, is_hot
from dqnctl.config.schema import Config
from dqnctl.core.spaces import Spaces
from dqnctl.core.tensors import State, nested
from dqnctl.learners.flat import share_one_vector
from dqnctl.learners.learner import Learner
from dqnctl.memory.replay import Replay
from dqnctl.memory.rollout import RolloutBuffer
from dqnctl.networks.network import Network


@dataclass
class Parts:
    """An agent that can learn. The actor joins the network and the policy."""

    network: Network
    weights: Tensor  # all of the network's, as one vector
    memory: Replay | RolloutBuffer
    actor: Actor
    learner: Learner
    schedules: Schedules
    custom_loss: nn.Module | None
    # The user's modules run as they are written, unless they say that they are traceable.
    acts_hot: bool
    learns_hot: bool

    def state(self) -> State:
        return nested(
            network=self.network.state_dict(),
            memory=self.memory.state(),
            actor=self.actor.state(),
            learner=self.learner.state(),
            loss=self.custom_loss.state_dict() if self.custom_loss else {},
        )

    def restored(self) -> None:
        """Call after copying into `state`."""
        self.memory.restored()
        self.learner.refresh()


def build_agent(
    config: Config,
    spaces: Spaces,
    device: torch.device = CPU,
    memory_device: torch.device = CPU,
    network: Network | None = None,
) -> Parts:
    """`network` is one from `build_network` to start with, in place of a new one."""
    schedules = Schedules()
    dtype = compute_dtype(config)
    network = (network or build_network(config, spaces)).to(device)
    weights = share_one_vector(network)
    working = network.working_copy(dtype)
    actor = build_actor(config, spaces, working, dtype, schedules, range(config.env.streams))
    custom_loss = build_custom_loss(config, device)
    torso_is_hot = is_hot(config.network.torso)
    return Parts(
        custom_loss=custom_loss,
        acts_hot=torso_is_hot and is_hot(config.policy.type),
        learns_hot=torso_is_hot and is_hot(getattr(config.learner, "loss", "")),
        network=network,
        weights=weights,
        actor=actor,
        learner=build_learner(config, network, working, weights, custom_loss, schedules),
        memory=build_memory(config, spaces, schedules, memory_device),
        schedules=schedules,
    )


def build_actor(
    config: Config, spaces: Spaces, network: Network, dtype: torch.dtype, schedules: Schedules, streams: range
) -> Actor:
    """For these of the run's streams."""
    policy = build_policy(config, spaces, schedules, next(network.parameters()).device, streams)
    return Actor(network, policy, spaces, len(streams), config.env.frame_stack, dtype)
