"""Encoders, dense layers and a head."""

from collections.abc import Sequence
from contextlib import nullcontext
from copy import deepcopy
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

from dqnctl.core.tensors import Observation
from dqnctl.networks.dense import Dense, Hidden, noise_factors
from dqnctl.networks.encoders import Encoder
from dqnctl.networks.heads import Head


class QNetwork(nn.Module):
    def __init__(
        self,
        encoders: Sequence[Encoder],
        hidden: Sequence[int],
        head: Head,
        actions: int,
        *,
        dueling: str,
        sigma: float | None,
        layer_norm: bool,
    ) -> None:
        super().__init__()
        widths = [sum(encoder.width for encoder in encoders), *hidden]
        shapes, duels = list(pairwise(widths)), dueling != "none"
        self._dueling, self._actions = dueling, actions
        self.encoders, self.head = nn.ModuleList(encoders), head
        # In the order in which `forward` calls them. The state's value has its own twin of the last hidden layer.
        self.hidden = nn.ModuleList(Hidden(*shape, sigma, layer_norm) for shape in shapes)
        self.value_hidden = Hidden(*shapes[-1], sigma, layer_norm) if duels and shapes else None
        self.output = Dense(widths[-1], actions * head.width, sigma)
        self.value_output = Dense(widths[-1], head.width, sigma) if duels else None
        self._noise_sizes = [size for layer in self.modules() if isinstance(layer, Dense) for size in layer.noise_sizes]
        self.noise_size = sum(self._noise_sizes)

    def frozen_copy(self, dtype: torch.dtype) -> Self:
        """A copy that holds its large weights in the `dtype` it computes in, and so need not cast them at each call."""
        copy = deepcopy(self).requires_grad_(False)
        for weights in nn.ModuleList(filter(None, [copy.encoders, copy.hidden, copy.value_hidden])).parameters():
            if weights.ndim > 1:
                weights.data = weights.to(dtype)
        return copy

    def forward(
        self, observation: Observation, noise: Tensor | None = None, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """Outputs [B, L, A, Z], which `head` turns into values.

        `noise` is `noise_size` standard normal numbers; without it, noisy layers use their means. `dtype` applies
        below the output layers, which need all of float32's digits.
        """
        first = observation[0]
        factors = None if noise is None else noise_factors(noise, self._noise_sizes)
        with nullcontext() if dtype is torch.float32 else torch.autocast(first.device.type, dtype, cache_enabled=False):
            parts = [encode(x.flatten(0, 1), dtype) for encode, x in zip(self.encoders, observation, strict=True)]
            features = shared = parts[0] if len(parts) == 1 else torch.cat(parts, -1)
            for layer in self.hidden:
                shared, features = features, layer(features, factors)
            value_features = self.value_hidden(shared, factors) if self.value_hidden else shared
        outputs = self.output(features.float(), factors).view(*first.shape[:2], self._actions, -1)
        if self.value_output is None:
            return outputs
        value = self.value_output(value_features.float(), factors).view(*first.shape[:2], 1, -1)
        if self._dueling == "average":
            value = value - outputs.mean(-2, keepdim=True)
        elif self._dueling == "max":
            value = value - outputs.amax(-2, keepdim=True)
        return value + outputs
