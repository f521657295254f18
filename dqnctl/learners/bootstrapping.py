"""Q-learning and Sarsa, which differ in what they take the next state to be worth."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dqnctl.core.tensors import Batch, best_legal
from dqnctl.learners.learner import Learner
from dqnctl.learners.losses import Loss
from dqnctl.learners.munchausen import Munchausen
from dqnctl.learners.outputs import QOutputs, taken


@dataclass
class Bootstrapping(Learner):
    criterion: Loss

    def loss(self, batch: Batch, online: QOutputs, target: QOutputs) -> tuple[Tensor, Tensor, Tensor]:
        outputs, reward, discount = (
            taken(online.now(), batch.action),
            batch.reward[..., None],
            batch.discount[..., None],
        )
        with torch.no_grad():
            following, bonus = self.bootstrap_value(batch, self.head.distribution(target.next()), online, target)
        losses, errors = self.criterion(outputs, following, reward if bonus is None else reward + bonus, discount)
        return losses, errors, self.head(outputs.detach())

    def bootstrap_value(
        self, batch: Batch, distributions: Tensor, online: QOutputs, target: QOutputs
    ) -> tuple[Tensor, Tensor | None]:
        """The next state's distribution, from those of its actions; and anything that is added to the reward."""
        raise NotImplementedError


@dataclass
class QLearning(Bootstrapping):
    double: bool
    munchausen: Munchausen | None

    def bootstrap_value(
        self, batch: Batch, distributions: Tensor, online: QOutputs, target: QOutputs
    ) -> tuple[Tensor, Tensor | None]:
        head = self.head
        if self.munchausen:
            probabilities, entropy = self.munchausen.policy(head.mean(distributions), batch.next_mask)
            bonus = self.munchausen.bonus(head(target.now()), batch.mask, batch.action)
            return (probabilities.unsqueeze(-1) * distributions).sum(-2), bonus + batch.discount[..., None] * entropy
        values = head(online.next()) if self.double else head.mean(distributions)
        return taken(distributions, best_legal(values, batch.next_mask)), None


class Sarsa(Bootstrapping):
    def bootstrap_value(
        self, batch: Batch, distributions: Tensor, online: QOutputs, target: QOutputs
    ) -> tuple[Tensor, None]:
        assert batch.next_action is not None
        return taken(distributions, batch.next_action), None
