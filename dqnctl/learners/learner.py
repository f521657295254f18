"""One gradient step on a sum of loss terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dqnctl.core.tensors import Batch, Losses, State, nested
from dqnctl.errors import RunError
from dqnctl.learners.flat import flatten
from dqnctl.learners.optimizers import Optimizer
from dqnctl.learners.outputs import Network, QOutputs
from dqnctl.learners.target import TargetNetwork
from dqnctl.learners.terms import LossTerm, Transform


@dataclass
class Learner:
    network: Network  # the working copy, which gradients are taken of
    parameters: Sequence[Tensor]  # its own, and then those of the terms
    refresh: Callable[[], None]  # brings it up to date, after `learn`; compiled with it, that would cost another copy
    target: TargetNetwork
    terms: Sequence[LossTerm]  # the learning rule's comes first
    transforms: Sequence[Transform]
    optimizer: Optimizer
    grad_clip: float | None
    dtype: torch.dtype

    metric_names = ("loss", "q_mean")

    def __post_init__(self) -> None:
        self.totals = torch.zeros(len(self.metric_names), device=self.parameters[0].device)  # for the log to empty
        self._converging = [term for term in self.terms if term.overrides(LossTerm.has_converged)]

    def transformed(self, batch: Batch, uniforms: Tensor) -> Batch:
        """`uniforms` are those of all transforms, for each sample."""
        sizes = [transform.uniforms for transform in self.transforms]
        shares = uniforms.view(len(batch.action), -1)[:, : sum(sizes)].split(sizes, 1)
        for transform, share in zip(self.transforms, shares, strict=True):
            if not isinstance(batch := transform(batch, share), Batch):
                raise RunError(f"{type(transform).__name__} must give a Batch, as `batch._replace(...)` does.")
        return batch

    def learn(self, batch: Batch, noise: Tensor | None = None) -> Tensor:
        """One traceable update, which gives each transition's error [B, L]. `noise` is for both networks."""
        online_noise, target_noise = (None, None) if noise is None else noise.chunk(2)
        online = QOutputs(self.network, batch, online_noise, self.dtype, trains=True)
        with torch.enable_grad():
            online.compute()
            losses, errors = self._losses(batch, online, QOutputs(self.target.network, batch, target_noise, self.dtype))
            loss = (batch.weight * losses).sum() / len(losses)  # summed over a sequence
        head = self.network.head
        self.totals += torch.stack([head.in_units_of_env(loss.detach()), _mean(head(online.taken.detach()), batch)])
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradient = flatten([part.to(self.dtype) for part in parts], self.parameters).float()
        if self.grad_clip:
            gradient *= (self.grad_clip / gradient.norm()).clamp(max=1)
        self.optimizer.step(gradient)
        self.target.after_update()
        updated = QOutputs(self.network, batch, online_noise, self.dtype)
        with torch.no_grad():
            for term in self.terms:
                term.after_update(batch, updated)
        return errors

    def has_converged(self) -> bool:
        return bool(self._converging) and any(term.has_converged() for term in self._converging)

    def state(self) -> State:
        first, *others = self.terms
        return (
            first.state_dict()
            | {"totals": self.totals}
            | nested(
                optimizer=self.optimizer.state(),
                target=self.target.state(),
                terms=torch.nn.ModuleList(others).state_dict(),
                transforms=torch.nn.ModuleList(self.transforms).state_dict(),
            )
        )

    def _losses(self, batch: Batch, online: QOutputs, target: QOutputs) -> Losses:
        losses, errors = [], []
        for term in self.terms:
            given = term(batch, online, target)
            loss, *error = given if isinstance(given, Losses) else [given]
            if not isinstance(loss, Tensor) or loss.shape != batch.weight.shape:
                raise RunError(
                    f"{type(term).__name__} must give one loss for each transition, shaped {list(batch.weight.shape)}. "
                    "Take no mean, since replay weighs each."
                )
            losses.append(loss)
            errors += [part.detach() for part in error]
        return Losses(sum(losses[1:], losses[0]), sum(errors[1:], errors[0]))


def _mean(values: Tensor, batch: Batch) -> Tensor:
    if batch.next_index is None:
        return values.mean()
    learned = batch.weight > 0  # a sequence's padding is not
    return (values * learned).sum() / learned.sum()
