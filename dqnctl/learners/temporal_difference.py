"""The temporal-difference loss, and the target rules of Q-learning and Sarsa."""

from collections.abc import Callable

import torch
from torch import Tensor

from dqnctl.core.returns import lambda_returns
from dqnctl.core.tensors import Batch, Losses, Target, best_legal
from dqnctl.errors import RunError
from dqnctl.learners.outputs import QOutputs, select
from dqnctl.learners.terms import LossTerm, TargetRule


class TemporalDifference(LossTerm):
    hot = True

    def __init__(self, rule: TargetRule, loss: Callable[[Tensor, Target], Losses], td_lambda: float = 0) -> None:
        super().__init__()
        self.rule, self._loss, self._td_lambda = rule, loss, td_lambda

    def forward(self, batch: Batch, online: QOutputs, target: QOutputs) -> Losses:
        with torch.no_grad():
            goal = self.rule(batch, online, target)
        expected = (batch.reward.shape, batch.reward.shape, online.taken.shape)
        if not isinstance(goal, Target) or tuple(part.shape for part in goal) != expected:
            raise RunError(f"{type(self.rule).__name__} must give a Target of the shapes {[*map(list, expected)]}.")
        if self._td_lambda:
            traces = self._td_lambda * (batch.weight > 0)  # padding ends a trace
            returns = lambda_returns(goal.reward, goal.discount, goal.distribution.squeeze(-1), traces)
            goal = goal._replace(reward=returns, discount=torch.zeros_like(returns))
        return self._loss(online.taken, goal)


class QLearning(TargetRule):
    """Bootstraps from the best legal action. With `double`, the online network is the one that picks it."""

    hot = True

    def __init__(self, double: bool) -> None:
        super().__init__()
        self._double = double

    def forward(self, batch: Batch, online: QOutputs, target: QOutputs) -> Target:
        best = best_legal((online if self._double else target).next_values, batch.next_mask)
        return Target(batch.reward, batch.discount, select(target.next_distributions, best))


class MemberwiseQLearning(QLearning):
    """Each member of an ensemble bootstraps from its own best action, so that its optimism carries over many steps."""

    def forward(self, batch: Batch, online: QOutputs, target: QOutputs) -> Target:
        values = (online if self._double else target).next_distributions.transpose(-2, -1)
        best = best_legal(values, None if batch.next_mask is None else batch.next_mask.unsqueeze(-2))
        return Target(
            batch.reward, batch.discount, target.next_distributions.gather(-2, best.unsqueeze(-2)).squeeze(-2)
        )


class Sarsa(TargetRule):
    """Bootstraps from the action that was taken next."""

    hot = True

    def forward(self, batch: Batch, online: QOutputs, target: QOutputs) -> Target:
        assert batch.next_action is not None
        return Target(batch.reward, batch.discount, select(target.next_distributions, batch.next_action))
