"""Puts the four parts together."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from dqnctl.actor import Actor
from dqnctl.builder.learner import build_extra_terms, build_learner, build_penalty
from dqnctl.builder.memory import build_memory
from dqnctl.builder.network import build_network
from dqnctl.builder.policy import build_policy
from dqnctl.builder.shared import CPU, Schedules, compute_dtype, custom_part, is_hot, set_up, sizes_of
from dqnctl.config.kinds import Schedule
from dqnctl.config.schema import Config
from dqnctl.core.component import Component
from dqnctl.core.rescaling import Standardization
from dqnctl.core.schedule import ScheduledValue
from dqnctl.core.spaces import Spaces
from dqnctl.core.tensors import State, nested
from dqnctl.errors import InputError
from dqnctl.learners.callback import Callback
from dqnctl.learners.flat import share_one_vector
from dqnctl.learners.learner import Learner
from dqnctl.memory.buffer import Buffer
from dqnctl.networks.network import Network
from dqnctl.networks.scaler import Scaler
from dqnctl.normalizer import Normalizer


@dataclass
class Parts:
    """An agent that can learn. The actor joins the network and the policy."""

    network: Network
    weights: Tensor  # all that are trained, as one vector
    memory: Buffer
    actor: Actor
    learner: Learner
    schedules: Schedules
    normalizer: Normalizer | None
    penalty: nn.Module | None  # `learner.loss`, if it is the user's
    callbacks: list[Callback]
    # The user's modules run as they are written, unless they say that they can be traced.
    can_trace_acting: bool
    can_trace_learning: bool

    @cached_property
    def logging(self) -> list[Component]:
        """The parts that have metrics."""
        return [
            part
            for part in (*_learning_parts(self.network, self.memory, self.learner), *self.callbacks)
            if part.metrics
        ]

    def __post_init__(self) -> None:
        columns = ["step", "updates", "steps_per_second", "seconds", *self.learner.metric_names, *self.schedules]
        for part in self.logging:
            if taken := [name for name in part.metrics if name in columns]:
                raise InputError(
                    f"metrics.csv already has a column {taken[0]}. Rename that metric of {type(part).__name__}."
                )
            columns += part.metrics

    def state(self) -> State:
        return self.learning_state() | nested(
            memory=self.memory.state(),
            actor=self.actor.state(),
            normalizer=self.normalizer.state() if self.normalizer else {},
            callbacks=nested(**{f"{i}.{type(x).__name__}": x.state_dict() for i, x in enumerate(self.callbacks)}),
        )

    def learning_state(self) -> State:
        """All that an update changes."""
        return nested(
            network=self.network.state_dict(),
            memory=self.memory.sampler.state_dict() if self.memory.sampler else {},
            learner=self.learner.state(),
            loss=self.penalty.state_dict() if self.penalty else {},
            metrics={part.metrics[0]: part.logged for part in self.logging},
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
    schedules, dtype = Schedules(), compute_dtype(config)
    network = (network or build_network(config, spaces)).to(device)
    sizes = sizes_of(config, spaces, network)
    extra_terms = build_extra_terms(config, sizes, device)
    weights = share_one_vector(nn.ModuleList([network, *extra_terms]))
    working = network.working_copy(dtype)
    actor = build_actor(config, spaces, working, dtype, schedules, range(config.env.streams))
    penalty = build_penalty(config, device)
    learner = build_learner(config, network, working, weights, extra_terms, penalty, sizes, schedules)
    gamma = ScheduledValue(config.learner.gamma, memory_device)
    if isinstance(config.learner.gamma, Schedule):  # a constant one is not worth a column of metrics
        schedules["gamma"] = gamma
    memory, normalizer = build_memory(config, spaces, sizes, gamma, schedules, memory_device), None
    if any(isinstance(module, Scaler | Standardization) for module in network.modules()):
        targets = [learner.target.network] if learner.target.network is not working else []
        normalizer = Normalizer([network, *targets], memory.storage, spaces, gamma, schedules["lr"])
    can_trace_network = is_hot(config.network.torso) and network.head.hot
    return Parts(
        network=network,
        weights=weights,
        memory=memory,
        actor=actor,
        learner=learner,
        schedules=schedules,
        normalizer=normalizer,
        penalty=penalty,
        callbacks=[set_up(custom_part(entry, Callback), sizes, device) for entry in config.run.callbacks],
        can_trace_acting=can_trace_network and is_hot(config.policy.type),
        can_trace_learning=can_trace_network
        and getattr(penalty, "hot", penalty is None)
        and all(part.hot for part in _learning_parts(network, memory, learner)),
    )


def _learning_parts(network: Network, memory: Buffer, learner: Learner) -> list[Component]:
    roots = nn.ModuleList(filter(None, [network.head, memory.sampler, *learner.terms, *learner.transforms]))
    return [module for module in roots.modules() if isinstance(module, Component)]


def build_actor(
    config: Config, spaces: Spaces, network: Network, dtype: torch.dtype, schedules: Schedules, streams: range
) -> Actor:
    """For these of the run's streams."""
    policy = build_policy(config, spaces, schedules, next(network.parameters()).device, streams)
    return Actor(network, policy, spaces, len(streams), config.env.frame_stack, dtype)
