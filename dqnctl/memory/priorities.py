"""A priority for each position, and a summary of each block of them, for searches on two levels."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dqnctl.core.tensors import State

UNIT = 2**24  # priorities are whole multiples of 1 / UNIT, so that sums are exact and equal on every device
FLOOR = 1e-6  # added to each error, so that every transition keeps a probability


class Ticket(NamedTuple):
    """Says which transitions a batch held, even if their positions have been written again since."""

    positions: Tensor
    generations: Tensor


class Priorities:
    """Holds error ** alpha, and 0 where nothing can be drawn. A new transition gets the largest so far."""

    def __init__(self, size: int, alpha: float, summarize: Callable[..., Tensor], device: torch.device) -> None:
        self.width = max(16, math.isqrt(size // 32))  # balances the two levels for a batch of 32
        self._alpha, self._summarize, self._ceiling = alpha, summarize, 2.0**62 / size
        self.blocks = torch.zeros(math.ceil(size / self.width), dtype=torch.int64, device=device)
        self.leaves = self.blocks.new_zeros(len(self.blocks) * self.width)
        self._generations = torch.zeros_like(self.leaves, dtype=torch.int32)
        self._largest = self.blocks.new_tensor([UNIT])

    def track(self, changes: Mapping[int, bool]) -> None:
        if changes:
            positions, valid = torch.from_numpy(np.array([[*changes], [*changes.values()]])).to(self.leaves.device)
            self.leaves[positions] = valid * self._largest
            self._generations[positions] += 1
            self._summarize_blocks(positions)

    def ticket(self, positions: Tensor) -> Ticket:
        """Must be traceable."""
        return Ticket(positions, self._generations[positions])

    def write(self, ticket: Ticket, errors: Tensor) -> None:
        """Must be traceable."""
        positions = ticket.positions
        scaled = (errors.double().nan_to_num() + FLOOR) ** self._alpha * UNIT
        priorities = scaled.clamp(1, self._ceiling).long()
        priorities = priorities.where(self._generations[positions] == ticket.generations, self.leaves[positions])
        # A position that was drawn twice gets the larger of its two, whatever order the device writes in.
        self.leaves.scatter_reduce_(0, positions, priorities, "amax", include_self=False)
        self._largest.copy_(self._largest.maximum(priorities.amax()))
        self._summarize_blocks(positions)

    def rows(self, blocks: Tensor) -> Tensor:
        """The leaves of each of these blocks."""
        return self.leaves.view(-1, self.width).index_select(0, blocks)

    def state(self) -> State:
        """Without the generations, since no ticket outlives a checkpoint."""
        return {"leaves": self.leaves, "blocks": self.blocks, "largest": self._largest}

    def _summarize_blocks(self, positions: Tensor) -> None:
        blocks = positions // self.width
        self.blocks[blocks] = self._summarize(self.rows(blocks), -1)
