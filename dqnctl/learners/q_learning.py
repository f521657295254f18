"""Q-learning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dqnctl.core.tensors import Batch, State, best_legal, nested
from dqnctl.learners.flat import flatten
from dqnctl.learners.losses import Loss
from dqnctl.learners.munchausen import Munchausen
from dqnctl.learners.optimizers import Optimizer
from dqnctl.learners.reading import Head, Network, Reading, taken
from dqnctl.learners.target import Target


@dataclass
class QLearning:
    network: Network  # the working copy, which gradients are taken of
    parameters: Sequence[Tensor]
    refresh: Callable[[], None]  # brings it up to date, after `learn`; compiled with it, that would cost another copy
    head: Head
    target: Target
    optimizer: Optimizer
    loss: Loss
    double: bool
    munchausen: Munchausen | None
    grad_clip: float | None
    dtype: torch.dtype

    def __post_init__(self) -> None:
        self.totals = self.parameters[0].new_zeros(2)  # of the loss and the mean value, for the log to empty

    def learn(self, batch: Batch, noise: Tensor | None = None) -> Tensor:
        """One update, which gives each transition's error [B, L]. `noise` is for both networks, in halves. Hot."""
        online_noise, target_noise = (None, None) if noise is None else noise.chunk(2)
        online = Reading(self.network, batch, online_noise, self.dtype)
        target = Reading(self.target.network, batch, target_noise, self.dtype)
        with torch.enable_grad():
            outputs = taken(online.now(), batch.action)
            losses, errors = self.loss(outputs, *self._bootstrap(batch, online, target))
            loss = (batch.weight * losses).sum() / len(losses)  # summed over a sequence
        gradient = flatten([part.to(self.dtype) for part in torch.autograd.grad(loss, self.parameters)]).float()
        if self.grad_clip:
            gradient *= (self.grad_clip / gradient.norm()).clamp(max=1)
        self.optimizer.step(gradient)
        self.target.after_update()
        learned = batch.weight > 0
        self.totals += torch.stack([loss.detach(), (self.head(outputs.detach()) * learned).sum() / learned.sum()])
        return errors

    def state(self) -> State:
        return nested(optimizer=self.optimizer.state(), target=self.target.state()) | {"totals": self.totals}

    @torch.no_grad()
    def _bootstrap(self, batch: Batch, online: Reading, target: Reading) -> tuple[Tensor, Tensor, Tensor]:
        """The next state's distribution, and the reward and discount that go with it."""
        head, reward, discount = self.head, batch.reward.unsqueeze(-1), batch.discount.unsqueeze(-1)
        distributions = head.distribution(target.next())
        if self.munchausen:
            chances, entropy = self.munchausen.policy(head.mean(distributions), batch.next_mask)
            reward = reward + self.munchausen.bonus(head(target.now()), batch.mask, batch.action) + discount * entropy
            return (chances.unsqueeze(-1) * distributions).sum(-2), reward, discount
        values = head(online.next()) if self.double else head.mean(distributions)
        return taken(distributions, best_legal(values, batch.next_mask)), reward, discount
