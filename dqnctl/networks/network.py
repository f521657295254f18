"""What every network offers."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import torch
from torch import Tensor, nn

from dqnctl.core.tensors import Observation, RecurrentInput
from dqnctl.networks.heads import Head


class Network(nn.Module):
    head: Head
    encoders: Any  # one for each of the observation's arrays
    feature_width: int
    lstm_units = 0
    noise_size = 0  # standard normal numbers that its noisy layers take

    def encode(
        self, observation: Observation, recurrent: RecurrentInput | None, noise: Tensor | None, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor | None]:
        """Features [B, L, F], and the LSTM's state after them.

        Without `noise`, noisy layers use their means. `dtype` applies below the output layers, which need all of
        float32's digits.
        """
        raise NotImplementedError

    def decode(self, features: Tensor, noise: Tensor | None, dtype: torch.dtype) -> Tensor:
        """Outputs [B, L, A, Z], which `head` turns into values."""
        raise NotImplementedError

    def unroll(
        self, observation: Observation, recurrent: RecurrentInput | None, noise: Tensor | None, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor | None]:
        """The outputs, and the LSTM's state after them."""
        features, state = self.encode(observation, recurrent, noise, dtype)
        return self.decode(features, noise, dtype), state

    def forward(
        self, observation: Observation, noise: Tensor | None = None, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """The outputs of a network without an LSTM."""
        return self.unroll(observation, None, noise, dtype)[0]

    def training_mode(self) -> AbstractContextManager[object]:
        """Switches dropout and batch statistics on in the user's torso. They are off at all other times."""
        return nullcontext()

    def shift_outputs(self, factor: float, shift: float) -> None:
        """Changes the output layer, so that each output becomes `factor * output + shift`."""
        raise NotImplementedError

    def hidden_matrices(self) -> list[nn.Parameter]:
        """The weights of the convolutions and the hidden layers."""
        return []

    def working_copy(self, dtype: torch.dtype) -> Self:
        """Has a copy of the large weights in `dtype`, and shares the rest with this network."""
        return self
