"""Bootstrapped heads with random priors (Osband et al. 2016, 2018)."""

from collections.abc import Callable

import torch
from torch import Tensor

from dqnctl.core.component import Sizes
from dqnctl.core.rescaling import ValueScale
from dqnctl.core.tensors import Losses, Target
from dqnctl.networks.heads.head import Head
from dqnctl.networks.heads.scalar import squared

PRIOR_UNITS = 64


class Ensemble(Head):
    """Each member learns its own values, on top of a fixed random function. They disagree where data is scarce."""

    hot, loss_degree = True, 2
    prior_in: Tensor
    prior_phase: Tensor
    prior_out: Tensor

    def __init__(self, members: int, prior: float, rescaling: ValueScale) -> None:
        super().__init__()
        self.width, self._prior, self.rescaling = members, prior, rescaling

    def setup(self, sizes: Sizes) -> None:
        """Random Fourier features, scaled so that the prior's standard deviation is as asked for any input."""
        self.register_buffer("prior_in", 2 * torch.randn(sizes.features, PRIOR_UNITS))
        self.register_buffer("prior_phase", 2 * torch.pi * torch.rand(PRIOR_UNITS))
        scale = self._prior * (2 / PRIOR_UNITS) ** 0.5
        self.register_buffer("prior_out", scale * torch.randn(PRIOR_UNITS, sizes.actions * self.width))

    def outputs(self, features: Tensor, layers: Callable[[Tensor], Tensor]) -> Tensor:
        inputs = features.detach().float()
        inputs = inputs / inputs.norm(dim=-1, keepdim=True).clamp(min=1)
        prior = (inputs @ self.prior_in + self.prior_phase).sin() @ self.prior_out
        return layers(features) + prior.unflatten(-1, (-1, self.width))

    def distribution(self, outputs: Tensor) -> Tensor:
        return self.rescaling.unsquash(outputs)

    def loss(self, outputs: Tensor, target: Target) -> Losses:
        returns = self.rescaling.squash(target.returns())
        return Losses(squared(outputs, returns).mean(-1), (returns - outputs.detach()).abs().mean(-1))
