"""Munchausen RL (Vieillard et al. 2020): the target network's softmax policy shapes the reward and the bootstrap."""

from torch import Tensor

from dqnctl.core.tensors import Batch, Target, softmax_logits
from dqnctl.learners.outputs import QOutputs, mix
from dqnctl.learners.terms import TargetRule


class Munchausen(TargetRule):
    hot = True

    def __init__(self, temperature: float, alpha: float, clip: float) -> None:
        super().__init__()
        self.temperature, self.alpha, self.clip = temperature, alpha, clip

    def forward(self, batch: Batch, online: QOutputs, target: QOutputs) -> Target:
        probabilities, entropy = self.policy(target.next_values, batch.next_mask)
        bonus = self.bonus(target.values, batch.mask, batch.action) + batch.discount * entropy
        return Target(batch.reward + bonus, batch.discount, mix(target.next_distributions, probabilities))

    def bonus(self, values: Tensor, mask: Tensor | None, action: Tensor) -> Tensor:
        """A penalty for actions that the policy would seldom take."""
        log_policy = softmax_logits(values, self.temperature, mask).log_softmax(-1)
        log_probability = log_policy.gather(-1, action.unsqueeze(-1)).squeeze(-1)
        return self.alpha * (self.temperature * log_probability).clamp(min=self.clip)

    def policy(self, values: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """The probabilities [..., A], and what their entropy adds to the state's value [...]."""
        probabilities = softmax_logits(values, self.temperature, mask).softmax(-1)
        return probabilities, -self.temperature * probabilities.xlogy(probabilities).sum(-1)
