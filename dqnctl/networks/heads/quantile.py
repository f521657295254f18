"""QR-DQN (Dabney et al. 2018): equally likely returns."""

import torch
from torch import Tensor

from dqnctl.core.rescaling import ValueScale
from dqnctl.core.tensors import Losses, Target
from dqnctl.networks.heads.head import Head


class Quantile(Head):
    hot = outputs_are_returns = True
    loss_degree = 1

    def __init__(self, quantiles: int, rescaling: ValueScale) -> None:
        super().__init__()
        self.width, self.rescaling = quantiles, rescaling

    def distribution(self, outputs: Tensor) -> Tensor:
        return self.rescaling.unsquash(outputs)

    def loss(self, outputs: Tensor, target: Target) -> Losses:
        levels = (torch.arange(self.width, device=outputs.device).unsqueeze(-1) + 0.5) / self.width
        errors = self.rescaling.squash(target.returns()).unsqueeze(-2) - outputs.unsqueeze(-1)
        # Huber's loss of each pair, times the level if its error is above 0 and otherwise times 1 - level. Written
        # as twice its slope times a line, which spares the pairs a comparison and a choice, both slow kernels.
        clipped = errors.detach().clamp(-1, 1)
        slopes = clipped.addcmul(clipped.abs(), 2 * levels - 1)
        losses = (slopes * errors.sub(clipped, alpha=0.5)).sum((-2, -1)) / (2 * self.width)
        return Losses(losses, losses.detach())
