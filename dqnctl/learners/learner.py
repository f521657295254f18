"""What all learners share: a gradient step on a loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dqnctl.core.tensors import Batch, State, nested
from dqnctl.learners.flat import flatten
from dqnctl.learners.optimizers import Optimizer
from dqnctl.learners.outputs import Head, Network, QOutputs
from dqnctl.learners.target import Target


@dataclass
class Learner:
    network: Network  # the working copy, which gradients are taken of
    parameters: Sequence[Tensor]
    refresh: Callable[[], None]  # brings it up to date, after `learn`; compiled with it, that would cost another copy
    head: Head
    target: Target
    optimizer: Optimizer
    grad_clip: float | None
    dtype: torch.dtype

    def __post_init__(self) -> None:
        # Of the loss and the mean value, for the log to empty.
        self.metric_names = ["loss", "q_mean"]
        self.totals = torch.zeros(2, device=self.parameters[0].device)

    def learn(self, batch: Batch, noise: Tensor | None = None) -> Tensor:
        """One update, which gives each transition's error [B, L]. `noise` is for both networks."""
        online_noise, target_noise = (None, None) if noise is None else noise.chunk(2)
        online = QOutputs(self.network, batch, online_noise, self.dtype)
        target = QOutputs(self.target.network, batch, target_noise, self.dtype)
        with torch.enable_grad():
            with self.network.training_mode():
                online.now()
            losses, errors, values = self.loss(batch, online, target)
            loss = (batch.weight * losses).sum() / len(losses)  # summed over a sequence
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradient = flatten([part.to(self.dtype) for part in parts], self.parameters).float()
        if self.grad_clip:
            gradient *= (self.grad_clip / gradient.norm()).clamp(max=1)
        self.optimizer.step(gradient)
        self.target.after_update()
        if batch.next_index is None:
            value = values.mean()
        else:  # without a sequence's padding
            learned = batch.weight > 0
            value = (values * learned).sum() / learned.sum()
        self.totals += torch.stack([loss.detach(), value])
        return errors

    def has_converged(self) -> bool:
        return False

    def state(self) -> State:
        return nested(optimizer=self.optimizer.state(), target=self.target.state()) | {"totals": self.totals}

    def loss(self, batch: Batch, online: QOutputs, target: QOutputs) -> tuple[Tensor, Tensor, Tensor]:
        """Each transition's loss, its error, and the value that the log shows for it."""
        raise NotImplementedError
