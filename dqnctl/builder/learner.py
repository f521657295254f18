"""Builds the learner."""

from typing import Any

import torch
from torch import Tensor, nn

from dqnctl.builder.shared import Schedules, compute_dtype, custom_module, rescaling_of
from dqnctl.config import schema
from dqnctl.config.kinds import is_code
from dqnctl.config.schema import Config
from dqnctl.learners import losses, optimizers
from dqnctl.learners.bootstrapping import QLearning, Sarsa
from dqnctl.learners.flat import Follower, trained
from dqnctl.learners.learner import Learner
from dqnctl.learners.munchausen import Munchausen
from dqnctl.learners.reinforce import Reinforce
from dqnctl.learners.target import HardTarget, SoftTarget, Target
from dqnctl.networks import heads
from dqnctl.networks.network import Network


def build_learner(
    config: Config,
    network: Network,
    working: Network,
    weights: Tensor,
    custom_loss: nn.Module | None,
    schedules: Schedules,
) -> Learner:
    learner = config.learner
    shared: dict[str, Any] = {
        "network": working,
        "parameters": trained(working),
        "refresh": Follower(working.parameters(), network.parameters()),
        "head": network.head,
        "target": _target(config, network, working, weights),
        "optimizer": _optimizer(config, network, weights, schedules.add("lr", learner.optimizer.lr, weights.device)),
        "grad_clip": learner.grad_clip,
        "dtype": compute_dtype(config),
    }
    match learner:
        case schema.QLearning(double=double, munchausen=given):
            munchausen = Munchausen(**given.model_dump()) if given else None
            return QLearning(
                **shared,
                criterion=_loss(config, learner, network.head, custom_loss),
                double=double,
                munchausen=munchausen,
            )
        case schema.Sarsa():
            return Sarsa(**shared, criterion=_loss(config, learner, network.head, custom_loss))
        case schema.Reinforce(baseline=baseline, stop_change=stop_change):
            temperature = schedules["temperature"].tensor
            return Reinforce(**shared, temperature=temperature, uses_baseline=baseline, stop_change=stop_change)


def build_custom_loss(config: Config, device: torch.device) -> nn.Module | None:
    learner = config.learner
    if isinstance(learner, schema.Bootstrapping) and is_code(learner.loss):
        return custom_module(learner.loss, **learner.loss_kwargs).to(device)
    return None


def _target(config: Config, network: Network, working: Network, weights: Tensor) -> Target:
    match config.learner.target:
        case schema.NoTarget():
            return Target(working)
        case schema.HardTarget(every=every):
            return HardTarget(working, every)
        case schema.SoftTarget(tau=tau):  # whose small moves would be lost to rounding in bfloat16
            return SoftTarget(network, weights, tau)


def _loss(config: Config, learner: schema.Bootstrapping, head: heads.Head, own: nn.Module | None) -> losses.Loss:
    rescaling = rescaling_of(config)
    if isinstance(head, heads.Categorical):
        return losses.CrossEntropy(head.returns, rescaling)
    if isinstance(config.network.head, schema.Quantile):
        return losses.QuantileRegression(rescaling)
    return losses.TemporalDifference(own or {"huber": losses.huber, "mse": losses.squared}[learner.loss], rescaling)


def _optimizer(config: Config, network: Network, weights: Tensor, lr: Tensor) -> optimizers.Optimizer:
    match config.learner.optimizer:
        case schema.Muon(beta1=beta1, beta2=beta2, eps=eps):
            matrices = set(network.hidden_matrices())
            layout = [(part.numel(), len(part) if part in matrices else None) for part in trained(network)]
            return optimizers.Muon(weights, lr, beta1, beta2, eps, layout=layout, dtype=compute_dtype(config))
        case schema.Adam(beta1=beta1, beta2=beta2, eps=eps):
            return optimizers.Adam(weights, lr, beta1, beta2, eps)
        case schema.RMSProp(decay=decay, eps=eps):
            return optimizers.RMSProp(weights, lr, decay, eps)
        case schema.SGD():
            return optimizers.SGD(weights, lr)
