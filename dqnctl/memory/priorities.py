"""A priority for each position, and a summary of each block of them, for searches on two levels."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

UNIT = 2**24  # priorities are whole multiples of 1 / UNIT, so that sums are exact and equal on every device
FLOOR = 1e-6  # added to each error, so that every transition keeps a probability


class Priorities(nn.Module):
    """Holds error ** alpha, and 0 where nothing can be sampled. A new transition gets the largest so far."""

    leaves: Tensor
    blocks: Tensor
    largest: Tensor

    def __init__(self, size: int, alpha: float, summarize: Callable[..., Tensor]) -> None:
        super().__init__()
        self.width = max(16, math.isqrt(size // 32))  # balances the two levels for a batch of 32
        self._alpha, self._summarize, self._ceiling = alpha, summarize, 2.0**62 / size
        self.register_buffer("blocks", torch.zeros(math.ceil(size / self.width), dtype=torch.int64))
        self.register_buffer("leaves", self.blocks.new_zeros(len(self.blocks) * self.width))
        self.register_buffer("largest", torch.tensor([UNIT]))

    def track(self, closed: Tensor, opened: Tensor) -> None:
        self.leaves.index_fill_(0, closed, 0)[opened] = self.largest
        self._summarize_blocks(torch.cat([closed, opened]))

    def write(self, positions: Tensor, errors: Tensor) -> None:
        """Traceable."""
        scaled = (errors.double().nan_to_num() + FLOOR) ** self._alpha * UNIT
        priorities = scaled.clamp(1, self._ceiling).long()
        # A position that was drawn twice gets the larger of its two, whatever order the device writes in.
        self.leaves.scatter_reduce_(0, positions, priorities, "amax", include_self=False)
        self.largest.copy_(self.largest.maximum(priorities.amax()))
        self._summarize_blocks(positions)

    def rows(self, blocks: Tensor) -> Tensor:
        """The leaves of each of these blocks."""
        return self.leaves.view(-1, self.width).index_select(0, blocks)

    def _summarize_blocks(self, positions: Tensor) -> None:
        blocks = positions // self.width
        self.blocks[blocks] = self._summarize(self.rows(blocks), -1)
