"""The tabular case."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dqnctl.core.states import StateIndex
from dqnctl.core.tensors import Observation, RecurrentInput
from dqnctl.networks.heads import Head
from dqnctl.networks.network import Network


class QTable(Network):
    """One row of weights for each state, all zero at first."""

    def __init__(self, index: StateIndex, head: Head, actions: int) -> None:
        super().__init__()
        self.index, self.head = index, head
        self.entries = nn.Parameter(torch.zeros(index.count, actions * head.width))

    def unroll(
        self, observation: Observation, recurrent: RecurrentInput | None, noise: Tensor | None, dtype: torch.dtype
    ) -> tuple[Tensor, None]:
        return functional.embedding(self.index(observation), self.entries).unflatten(-1, (-1, self.head.width)), None
