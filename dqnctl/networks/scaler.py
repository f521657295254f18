"""Frees observed values of their units."""

import torch
from torch import Tensor, nn

TAIL = 0.02  # the share of values at each end that count as outliers
SOFTNESS = 3.0  # standard deviations up to which the scaling is nearly linear
LIMIT = 10.0  # times the softness; values beyond it all look alike


class Scaler(nn.Module):
    """Standardises each feature, and compresses outliers. One that has never varied gives 0."""

    center: Tensor
    factor: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("center", torch.zeros(features))
        self.register_buffer("factor", torch.zeros(features))

    def forward(self, values: Tensor) -> Tensor:
        """The features run along the last axis."""
        return SOFTNESS * ((values.float() - self.center) * self.factor).clamp(-LIMIT, LIMIT).asinh()

    def fit(self, samples: Tensor, rate: float) -> None:
        """Moves this share of the way to the statistics of these [N, features] samples; at first, all the way."""
        ordered, tail = samples.double().sort(0).values, int(TAIL * len(samples))
        usual = ordered.clamp(ordered[tail], ordered[-1 - tail])
        usual = usual.where(usual[-1] > usual[0], ordered)  # a feature that seldom changes is nothing but outliers
        spread = usual.std(0, correction=0).maximum((usual[-1] - usual[0]) / 4)
        varies = usual[-1] > usual[0]
        rates = torch.where(self.factor > 0, rate, 1.0).to(samples.device) * varies
        self.center.lerp_(usual.mean(0).float(), rates)
        self.factor.lerp_((1 / (SOFTNESS * spread)).where(varies, 0.0).float().clamp(max=1e30), rates)
