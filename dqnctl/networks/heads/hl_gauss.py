"""HL-Gauss (Imani and White 2018; Farebrother et al. 2024): the value is learned by classification."""

import torch
from torch import Tensor

from dqnctl.core.tensors import Target
from dqnctl.networks.heads.categorical import Categorical

SIGMA = 0.75  # in widths of a bin


class HLGauss(Categorical):
    """Each atom is the middle of a bin. The target is the usual single number, spread over the bins by a Gaussian."""

    def wanted(self, target: Target) -> Tensor:
        squash = self.rescaling.squash
        low, high = squash(self.returns[:: self.width - 1]).unbind()
        value = squash(target.returns(self.mean(target.distribution).unsqueeze(-1)))
        place = ((value - low) / (high - low)).clamp(0, 1) * (self.width - 1)
        edges = torch.arange(self.width + 1, device=value.device) - 0.5
        masses = torch.erf((edges - place) / (SIGMA * 2**0.5)).diff().clamp(min=0)
        return masses / masses.sum(-1, keepdim=True)
