"""What every network offers."""

from contextlib import AbstractContextManager, nullcontext
from typing import Self

import torch
from torch import Tensor, nn

from dqnctl.core.tensors import Observation, RecurrentInput
from dqnctl.networks.heads import Head


class Network(nn.Module):
    head: Head
    lstm_units = 0
    noise_size = 0  # standard normal numbers that its noisy layers take

    def unroll(
        self, observation: Observation, recurrent: RecurrentInput | None, noise: Tensor | None, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor | None]:
        """Outputs [B, L, A, Z], which `head` turns into values, and the LSTM's state after them.

        Without `noise`, noisy layers use their means. `dtype` applies below the output layers, which need all of
        float32's digits.
        """
        raise NotImplementedError

    def forward(
        self, observation: Observation, noise: Tensor | None = None, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """The outputs of a network without an LSTM."""
        return self.unroll(observation, None, noise, dtype)[0]

    def training_mode(self) -> AbstractContextManager[object]:
        """Switches dropout and batch statistics on in the user's torso. They are off at all other times."""
        return nullcontext()

    def hidden_matrices(self) -> list[nn.Parameter]:
        """The weights of the convolutions and the hidden layers."""
        return []

    def working_copy(self, dtype: torch.dtype) -> Self:
        """Has its own large weights, in the `dtype` that it computes in, and shares the rest with this network."""
        return self
