"""Encoders, dense layers, perhaps an LSTM, and a head."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

from dqnctl.core.tensors import Observation, RecurrentInput
from dqnctl.networks.custom import CustomTorso
from dqnctl.networks.dense import Activation, Dense, Factors, Hidden, noise_factors
from dqnctl.networks.encoders import Encoder
from dqnctl.networks.heads import Head
from dqnctl.networks.network import Network
from dqnctl.networks.recurrent import Lstm


class QNetwork(Network):
    """The features are what enters the last hidden layer, which dueling doubles. An LSTM stands just before it."""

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
        activation: Activation,
        lstm_units: int = 0,
        action_reward: bool = False,
        torso: CustomTorso | None = None,
    ) -> None:
        """A `torso` takes what all the encoders give, side by side."""
        super().__init__()
        widths = [torso.width if torso else sum(encoder.width for encoder in encoders), *hidden[:-1]]
        shapes, duels = list(pairwise(widths)), dueling != "none"
        self._shared_layers, self._dueling, self._actions = len(shapes), dueling, actions
        self.feature_width = shared_width = lstm_units or widths[-1]
        shapes += [(shared_width, width) for width in hidden[-1:]]
        last_width = hidden[-1] if hidden else shared_width
        self.encoders, self.torso, self.head = nn.ModuleList(encoders), torso, head
        self._custom_torsos = [module for module in self.modules() if isinstance(module, CustomTorso)]
        # Noisy layers take their noise in this order, which is the one that they are called in.
        self.hidden = nn.ModuleList(Hidden(*shape, sigma, layer_norm, activation) for shape in shapes)
        self.value_hidden = Hidden(*shapes[-1], sigma, layer_norm, activation) if duels and hidden else None
        self.output = Dense(last_width, actions * head.width, sigma)
        self.value_output = Dense(last_width, head.width, sigma) if duels else None
        self.lstm = Lstm(widths[-1], lstm_units, actions * action_reward) if lstm_units else None
        self.lstm_units = lstm_units
        self._noise_sizes = [size for layer in self.modules() if isinstance(layer, Dense) for size in layer.noise_sizes]
        self.noise_size = sum(self._noise_sizes)

    @contextmanager
    def training_mode(self) -> Iterator[None]:
        for torso in self._custom_torsos:
            torso.train()
        yield
        for torso in self._custom_torsos:
            torso.eval()

    @torch.no_grad()
    def shift_outputs(self, factor: float, shift: float) -> None:
        for weights in nn.ModuleList(filter(None, [self.output, self.value_output])).parameters():
            weights.mul_(factor)
        (self.value_output or self.output).bias.add_(shift)

    def hidden_matrices(self) -> list[nn.Parameter]:
        layers = nn.ModuleList(filter(None, [self.encoders, self.hidden, self.value_hidden]))
        return [weights for weights in layers.parameters() if weights.ndim > 1]

    def working_copy(self, dtype: torch.dtype) -> Self:
        twins: dict[int, Tensor] = {id(tensor): tensor for tensor in (*self.parameters(), *self.buffers())}
        for weights in self.hidden_matrices():
            if weights.dtype != dtype:
                twins[id(weights)] = nn.Parameter(weights.detach().to(dtype), weights.requires_grad)
        return deepcopy(self, twins)

    def encode(
        self, observation: Observation, recurrent: RecurrentInput | None, noise: Tensor | None, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor | None]:
        steps, factors = observation[0].shape[:2], self._factors(noise)
        with _computing_in(dtype, observation[0].device):
            parts = [encode(x.flatten(0, 1), dtype) for encode, x in zip(self.encoders, observation, strict=True)]
            features = parts[0] if len(parts) == 1 else torch.cat(parts, -1)
            features = self.torso(features) if self.torso else features
            for layer in list(self.hidden)[: self._shared_layers]:
                features = layer(features, factors)
        if not self.lstm:
            return features.unflatten(0, steps), None
        assert recurrent is not None
        return self.lstm.unroll(features.to(dtype).unflatten(0, steps), recurrent)

    def decode(self, features: Tensor, noise: Tensor | None, dtype: torch.dtype) -> Tensor:
        return self.head.outputs(features, lambda inputs: self._last_layers(inputs, noise, dtype))

    def _last_layers(self, features: Tensor, noise: Tensor | None, dtype: torch.dtype) -> Tensor:
        steps, shared = features.shape[:-1], features.flatten(0, -2)
        factors = self._factors(noise, skipped_layers=self._shared_layers)
        with _computing_in(dtype, shared.device):
            features = self.hidden[-1](shared, factors) if self.hidden else shared
            value_features = self.value_hidden(shared, factors) if self.value_hidden else shared
        outputs = self.output(features.float(), factors).view(*steps, self._actions, -1)
        if self.value_output is None:
            return outputs
        value = self.value_output(value_features.float(), factors).view(*steps, 1, -1)
        if self._dueling == "average":
            value = value - outputs.mean(-2, keepdim=True)
        elif self._dueling == "max":
            value = value - outputs.amax(-2, keepdim=True)
        return value + outputs

    def _factors(self, noise: Tensor | None, skipped_layers: int = 0) -> Factors:
        if noise is None:
            return None
        sizes = self._noise_sizes[2 * skipped_layers :]
        return noise_factors(noise[-sum(sizes) :], sizes)


def _computing_in(dtype: torch.dtype, device: torch.device) -> AbstractContextManager[object]:
    return nullcontext() if dtype is torch.float32 else torch.autocast(device.type, dtype, cache_enabled=False)
