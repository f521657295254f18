"""Munchausen RL (Vieillard et al. 2020): the target network's softmax policy shapes the reward and the bootstrap."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class Munchausen:
    temperature: float
    alpha: float
    clip: float

    def bonus(self, values: Tensor, mask: Tensor | None, action: Tensor) -> Tensor:
        """[..., 1]: a penalty for actions that the policy would seldom take."""
        log_chance = self._logits(values, mask).log_softmax(-1).gather(-1, action.unsqueeze(-1))
        return self.alpha * (self.temperature * log_chance).clamp(min=self.clip)

    def policy(self, values: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """The chances [..., A], and what their entropy adds to the state's value [..., 1]."""
        chances = self._logits(values, mask).softmax(-1)
        return chances, -self.temperature * chances.xlogy(chances).sum(-1, keepdim=True)

    def _logits(self, values: Tensor, mask: Tensor | None) -> Tensor:
        logits = values / self.temperature
        # Not minus infinity: a terminal state may have no legal action, and its softmax must not be NaN.
        return logits if mask is None else logits.where(mask, torch.finfo(logits.dtype).min)
