"""Encoders, dense layers and a head."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise

import torch
from torch import Tensor, nn

from dqnctl.core.tensors import Observation
from dqnctl.networks.encoders import Encoder


class QNetwork(nn.Module):
    def __init__(self, encoders: Sequence[Encoder], hidden: Sequence[int], actions: int) -> None:
        super().__init__()
        widths = [sum(encoder.width for encoder in encoders), *hidden]
        self.encoders = nn.ModuleList(encoders)
        self.hidden = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths))
        self.head = nn.Linear(widths[-1], actions)

    def forward(self, observation: Observation, dtype: torch.dtype = torch.float32) -> Tensor:
        """Action values [B, L, A]. `dtype` applies below the head, which needs all of float32's digits."""
        first = observation[0]
        with nullcontext() if dtype is torch.float32 else torch.autocast(first.device.type, dtype, cache_enabled=False):
            parts = [encode(x.flatten(0, 1), dtype) for encode, x in zip(self.encoders, observation, strict=True)]
            features = parts[0] if len(parts) == 1 else torch.cat(parts, -1)
            for layer in self.hidden:
                features = layer(features).relu_()
        return self.head(features.float()).unflatten(0, first.shape[:2])
