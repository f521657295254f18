"""REINFORCE (Williams 1992). The network's outputs are preferences, and the policy is their softmax."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from dqnctl.core.tensors import Batch, State, softmax_logits
from dqnctl.learners.learner import Learner
from dqnctl.learners.outputs import QOutputs

BASELINE_RATE = 0.01
CALM_EPISODES = 20  # in a row, for the policy to count as converged


@dataclass
class Reinforce(Learner):
    temperature: Tensor
    uses_baseline: bool
    stop_change: float | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._baseline, self._changes = self.totals.new_zeros(()), self.totals.new_ones(CALM_EPISODES)

    def learn(self, batch: Batch, noise: Tensor | None = None) -> Tensor:
        before = self._probabilities(batch) if self.stop_change else None
        advantages = super().learn(batch, noise)
        if self.uses_baseline:
            self._baseline.lerp_(batch.reward.mean(), BASELINE_RATE)
        if before is not None and batch.episode_step is not None:
            # An episode that earned nothing changes nothing, however far the policy is from good, and does not count.
            begins = ((batch.episode_step == 0) & (advantages > 0)).any()
            self._changes.copy_(functional.pad(self._changes[1:], (0, 1)).where(begins, self._changes))
            self._changes[-1:].add_((self._probabilities(batch) - before).abs().amax())
        return advantages

    def has_converged(self) -> bool:
        return self.stop_change is not None and self._changes.max().item() < self.stop_change

    def state(self) -> State:
        return super().state() | {"baseline": self._baseline, "changes": self._changes}

    def loss(self, batch: Batch, online: QOutputs, target: QOutputs) -> tuple[Tensor, Tensor, Tensor]:
        log_probability = self._log_probabilities(online).gather(-1, batch.action.unsqueeze(-1)).squeeze(-1)
        advantages = batch.reward - self._baseline
        return -advantages * log_probability, advantages.abs(), batch.reward

    def _log_probabilities(self, reading: QOutputs) -> Tensor:
        return softmax_logits(self.head(reading.now()), self.temperature, reading.batch.mask).log_softmax(-1)

    @torch.no_grad()
    def _probabilities(self, batch: Batch) -> Tensor:
        return self._log_probabilities(QOutputs(self.network, batch, None, self.dtype)).exp()
