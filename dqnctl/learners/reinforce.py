"""REINFORCE (Williams 1992). The network's outputs are preferences, and the policy is their softmax."""

import torch
from torch import Tensor
from torch.nn import functional

from dqnctl.core.tensors import Batch, Losses, softmax_logits
from dqnctl.learners.outputs import QOutputs
from dqnctl.learners.terms import LossTerm

BASELINE_RATE = 0.01
CALM_EPISODES = 20  # in a row, for the policy to count as converged


class Reinforce(LossTerm):
    """It needs batches whose rewards are Monte Carlo returns."""

    hot = True
    baseline: Tensor
    changes: Tensor  # of the policy, in each of the latest episodes

    def __init__(self, temperature: Tensor, uses_baseline: bool, stop_change: float | None) -> None:
        super().__init__()
        self._temperature, self._uses_baseline, self._stop_change = temperature, uses_baseline, stop_change
        self.register_buffer("baseline", torch.zeros(()))
        self.register_buffer("changes", torch.ones(CALM_EPISODES))

    def forward(self, batch: Batch, online: QOutputs, target: QOutputs) -> Losses:
        log_policy, advantages = self._log_policy(online), batch.reward - self.baseline
        self._before = log_policy.detach(), advantages
        return Losses(-advantages * log_policy.gather(-1, batch.action.unsqueeze(-1)).squeeze(-1), advantages.abs())

    def after_update(self, batch: Batch, online: QOutputs) -> None:
        log_policy, advantages = self._before
        if self._uses_baseline:
            self.baseline.lerp_(batch.reward.mean(), BASELINE_RATE)
        if self._stop_change and batch.episode_step is not None:
            # An episode that earned nothing changes nothing, however far the policy is from good, and does not count.
            begins = ((batch.episode_step == 0) & (advantages != 0)).any()
            self.changes.copy_(functional.pad(self.changes[1:], (0, 1)).where(begins, self.changes))
            self.changes[-1:].add_((self._log_policy(online).exp() - log_policy.exp()).abs().amax())

    def has_converged(self) -> bool:
        return self._stop_change is not None and self.changes.max().item() < self._stop_change

    def _log_policy(self, outputs: QOutputs) -> Tensor:
        return softmax_logits(outputs.values, self._temperature, outputs.batch.mask).log_softmax(-1)
