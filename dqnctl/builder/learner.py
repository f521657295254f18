"""Builds the learner."""

from functools import partial

import torch
from torch import Tensor, nn

from dqnctl.builder.shared import Schedules, compute_dtype, custom_module, custom_part, set_up
from dqnctl.config import schema
from dqnctl.config.kinds import is_code
from dqnctl.config.schema import Config
from dqnctl.core.component import Sizes
from dqnctl.learners import optimizers
from dqnctl.learners.flat import Follower, trained
from dqnctl.learners.learner import Learner
from dqnctl.learners.munchausen import Munchausen
from dqnctl.learners.reinforce import Reinforce
from dqnctl.learners.target import HardTarget, SoftTarget, TargetNetwork
from dqnctl.learners.temporal_difference import MemberwiseQLearning, QLearning, Sarsa, TemporalDifference
from dqnctl.learners.terms import LossTerm, TargetRule, Transform
from dqnctl.networks.heads import Ensemble, Head, Scalar, scalar
from dqnctl.networks.network import Network


def build_extra_terms(config: Config, sizes: Sizes, device: torch.device) -> list[LossTerm]:
    """Those beside the learning rule's. Their parameters are trained."""
    return [set_up(custom_part(entry, LossTerm), sizes, device) for entry in config.learner.terms]


def build_penalty(config: Config, device: torch.device) -> nn.Module | None:
    learner = config.learner
    if isinstance(learner, schema.Bootstrapping) and is_code(learner.loss):
        return custom_module(learner.loss, **learner.loss_kwargs).to(device)
    return None


def build_learner(
    config: Config,
    network: Network,
    working: Network,
    weights: Tensor,
    extra_terms: list[LossTerm],
    penalty: nn.Module | None,
    sizes: Sizes,
    schedules: Schedules,
) -> Learner:
    """`weights` are those of the network and then of the extra terms. `working` is the network's working copy."""
    learner, device, extras = config.learner, weights.device, trained(nn.ModuleList(extra_terms))
    lr = schedules.add("lr", learner.optimizer.lr, device)
    if isinstance(learner, schema.Reinforce):
        first: LossTerm = Reinforce(schedules["temperature"].tensor, learner.baseline, learner.stop_change)
    else:
        first = _temporal_difference(
            learner, set_up(_target_rule(learner, network.head), sizes, device), network.head, penalty
        )
    return Learner(
        network=working,
        parameters=[*trained(working), *extras],
        refresh=Follower(working.parameters(), network.parameters()),
        target=_target_network(config, network, working, weights),
        terms=[set_up(first, sizes, device), *extra_terms],
        transforms=[set_up(custom_part(entry, Transform), sizes, device) for entry in learner.transforms],
        optimizer=_optimizer(config, network, [*trained(network), *extras], weights, lr),
        grad_clip=learner.grad_clip,
        dtype=compute_dtype(config),
    )


def _temporal_difference(
    learner: schema.Bootstrapping, rule: TargetRule, head: Head, penalty: nn.Module | None
) -> LossTerm:
    loss = head.loss
    if isinstance(head, Scalar):
        loss = partial(head.loss, penalty=penalty or {"huber": scalar.huber, "mse": scalar.squared}[learner.loss])
    return TemporalDifference(rule, loss, learner.td_lambda)


def _target_rule(learner: schema.Bootstrapping, head: Head) -> TargetRule:
    if isinstance(learner.target_rule, schema.Custom):
        return custom_part(learner.target_rule, TargetRule)
    if not isinstance(learner, schema.QLearning):
        return Sarsa()
    if learner.munchausen:
        return Munchausen(**learner.munchausen.model_dump())
    return (MemberwiseQLearning if isinstance(head, Ensemble) else QLearning)(learner.double)


def _target_network(config: Config, network: Network, working: Network, weights: Tensor) -> TargetNetwork:
    match config.learner.target:
        case schema.NoTarget():
            return TargetNetwork(working)
        case schema.HardTarget(every=every):
            return HardTarget(working, every)
        case schema.SoftTarget(tau=tau):  # whose small moves would be lost to rounding in bfloat16
            return SoftTarget(network, weights, tau)


def _optimizer(
    config: Config, network: Network, parameters: list[nn.Parameter], weights: Tensor, lr: Tensor
) -> optimizers.Optimizer:
    optimizer: optimizers.Optimizer
    match config.learner.optimizer:
        case schema.Muon(beta1=beta1, beta2=beta2, eps=eps):
            matrices = set(network.hidden_matrices())
            layout = [(part.numel(), len(part) if part in matrices else None) for part in parameters]
            optimizer = optimizers.Muon(weights, lr, beta1, beta2, eps, layout=layout, dtype=compute_dtype(config))
        case schema.Adam(beta1=beta1, beta2=beta2, eps=eps):
            optimizer = optimizers.Adam(weights, lr, beta1, beta2, eps)
        case schema.RMSProp(decay=decay, eps=eps):
            optimizer = optimizers.RMSProp(weights, lr, decay, eps)
        case schema.SGD():
            optimizer = optimizers.SGD(weights, lr)
    if not (decay := config.learner.optimizer.weight_decay):
        return optimizer
    decays = torch.cat([weights.new_full([part.numel()], decay * (part.ndim > 1)) for part in parameters])
    return optimizers.WeightDecay(optimizer, weights, lr, decays)
