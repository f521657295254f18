"""The tabular case."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dqnctl.core.states import StateIndex
from dqnctl.core.tensors import Observation, RecurrentInput
from dqnctl.networks.heads import Head
from dqnctl.networks.network import Network


class QTable(Network):
    """One row of weights for each state, all zero at first. The row is also the state's features."""

    def __init__(self, index: StateIndex, head: Head, actions: int) -> None:
        super().__init__()
        self.index, self.head = index, head
        self.feature_width = actions * head.width
        self.entries = nn.Parameter(torch.zeros(index.count, self.feature_width))

    def encode(
        self, observation: Observation, recurrent: RecurrentInput | None, noise: Tensor | None, dtype: torch.dtype
    ) -> tuple[Tensor, None]:
        return functional.embedding(self.index(observation), self.entries), None

    def decode(self, features: Tensor, noise: Tensor | None, dtype: torch.dtype) -> Tensor:
        return self.head.outputs(features, lambda rows: rows.unflatten(-1, (-1, self.head.width)))
