"""Munchausen RL (Vieillard et al. 2020): the target network's softmax policy shapes the reward and the bootstrap."""

from dataclasses import dataclass

from torch import Tensor

from dqnctl.core.tensors import softmax_logits


@dataclass
class Munchausen:
    temperature: float
    alpha: float
    clip: float

    def bonus(self, values: Tensor, mask: Tensor | None, action: Tensor) -> Tensor:
        """[..., 1]: a penalty for actions that the policy would seldom take."""
        log_probability = (
            softmax_logits(values, self.temperature, mask).log_softmax(-1).gather(-1, action.unsqueeze(-1))
        )
        return self.alpha * (self.temperature * log_probability).clamp(min=self.clip)

    def policy(self, values: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """The probabilities [..., A], and what their entropy adds to the state's value [..., 1]."""
        probabilities = softmax_logits(values, self.temperature, mask).softmax(-1)
        return probabilities, -self.temperature * probabilities.xlogy(probabilities).sum(-1, keepdim=True)
