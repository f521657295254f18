"""Q-learning."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dqnctl.core.tensors import Batch, State, best_legal, nested
from dqnctl.learners.flat import flatten
from dqnctl.learners.losses import Loss
from dqnctl.learners.optimizers import Optimizer
from dqnctl.learners.target import Target


@dataclass
class QLearning:
    network: nn.Module
    target: Target
    optimizer: Optimizer
    loss: Loss
    double: bool
    grad_clip: float | None
    dtype: torch.dtype

    def __post_init__(self) -> None:
        self._parameters = list(self.network.parameters())
        self.totals = self._parameters[0].new_zeros(2)  # of the loss and the mean value, for the log to empty

    def learn(self, batch: Batch) -> None:
        """One update. Hot."""
        with torch.no_grad():
            next_values = self.target.network(batch.next_observation, self.dtype)
            chooser = self.network(batch.next_observation, self.dtype) if self.double else next_values
            target = batch.reward + batch.discount * _taken(next_values, best_legal(chooser, batch.next_mask))
        with torch.enable_grad():
            value = _taken(self.network(batch.observation, self.dtype), batch.action)
            loss = (batch.weight * self.loss(value, target)).mean()
        gradient = flatten(torch.autograd.grad(loss, self._parameters))
        if self.grad_clip:
            gradient *= (self.grad_clip / gradient.norm()).clamp(max=1)
        self.optimizer.step(gradient)
        self.target.after_update()
        self.totals += torch.stack([loss.detach(), value.detach().mean()])

    def state(self) -> State:
        return nested(optimizer=self.optimizer.state(), target=self.target.state()) | {"totals": self.totals}


def _taken(values: Tensor, action: Tensor) -> Tensor:
    return values.gather(-1, action.unsqueeze(-1)).squeeze(-1)
