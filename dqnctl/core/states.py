"""Numbers the states of an env whose observations are all discrete."""

import math

import torch
from torch import Tensor, nn

from dqnctl.core.spaces import Spaces
from dqnctl.core.tensors import Observation


class StateIndex(nn.Module):
    """From [B, L, K, ...] observations to the [B, L] numbers of their newest frames."""

    starts: Tensor
    strides: Tensor

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        starts, counts = zip(*(entry for part in spaces.inputs for entry in part.ranges), strict=True)
        self.count = math.prod(counts)
        strides = [math.prod(counts[index + 1 :]) for index in range(len(counts))]
        self.register_buffer("starts", torch.tensor(starts), persistent=False)
        self.register_buffer("strides", torch.tensor(strides), persistent=False)

    def forward(self, observation: Observation) -> Tensor:
        digits = torch.cat([part[:, :, -1:].flatten(2) for part in observation], -1)
        return ((digits - self.starts) * self.strides).sum(-1)
