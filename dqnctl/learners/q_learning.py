"""Q-learning."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from dqnctl.core.tensors import Batch, State, best_legal, nested
from dqnctl.learners.flat import flatten
from dqnctl.learners.losses import Loss
from dqnctl.learners.munchausen import Munchausen
from dqnctl.learners.optimizers import Optimizer
from dqnctl.learners.target import Target


class Head(Protocol):
    """Reads a network's outputs [..., Z]. Calling it gives their mean."""

    def __call__(self, outputs: Tensor, /) -> Tensor: ...
    def distribution(self, outputs: Tensor) -> Tensor: ...
    def mean(self, distribution: Tensor) -> Tensor: ...


@dataclass
class QLearning:
    network: nn.Module
    head: Head
    target: Target
    optimizer: Optimizer
    loss: Loss
    double: bool
    munchausen: Munchausen | None
    grad_clip: float | None
    dtype: torch.dtype

    def __post_init__(self) -> None:
        self._parameters = list(self.network.parameters())
        self.totals = self._parameters[0].new_zeros(2)  # of the loss and the mean value, for the log to empty

    def learn(self, batch: Batch, noise: Tensor | None = None) -> Tensor:
        """One update, which gives each transition's error [B, L]. `noise` is for both networks, in halves. Hot."""
        online_noise, target_noise = (None, None) if noise is None else noise.chunk(2)
        with torch.no_grad():
            following, reward, discount = self._bootstrap(batch, online_noise, target_noise)
        with torch.enable_grad():
            outputs = _taken(self.network(batch.observation, online_noise, self.dtype), batch.action)
            losses, errors = self.loss(outputs, following, reward, discount)
            loss = (batch.weight * losses).mean()
        gradient = flatten(torch.autograd.grad(loss, self._parameters))
        if self.grad_clip:
            gradient *= (self.grad_clip / gradient.norm()).clamp(max=1)
        self.optimizer.step(gradient)
        self.target.after_update()
        self.totals += torch.stack([loss.detach(), self.head(outputs.detach()).mean()])
        return errors

    def state(self) -> State:
        return nested(optimizer=self.optimizer.state(), target=self.target.state()) | {"totals": self.totals}

    def _bootstrap(
        self, batch: Batch, online_noise: Tensor | None, target_noise: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The next state's distribution, and the reward and discount that go with it."""
        head, reward, discount = self.head, batch.reward.unsqueeze(-1), batch.discount.unsqueeze(-1)
        distributions = head.distribution(self.target.network(batch.next_observation, target_noise, self.dtype))
        if self.munchausen:
            values = head(self.target.network(batch.observation, target_noise, self.dtype))
            chances, entropy = self.munchausen.policy(head.mean(distributions), batch.next_mask)
            reward = reward + self.munchausen.bonus(values, batch.mask, batch.action) + discount * entropy
            return (chances.unsqueeze(-1) * distributions).sum(-2), reward, discount
        if self.double:
            values = head(self.network(batch.next_observation, online_noise, self.dtype))
        else:
            values = head.mean(distributions)
        return _taken(distributions, best_legal(values, batch.next_mask)), reward, discount


def _taken(outputs: Tensor, action: Tensor) -> Tensor:
    """[B, L, A, Z] to [B, L, Z]."""
    index = action.view(*action.shape, 1, 1).expand(-1, -1, 1, outputs.shape[-1])
    return outputs.gather(-2, index).squeeze(-2)
