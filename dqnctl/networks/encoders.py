"""One encoder for each kind of input. Each maps [N, K, *shape], in the input's own dtype, to [N, width] floats."""

import math

import torch
from torch import Tensor, nn

from dqnctl.core.spaces import Input


class Encoder(nn.Module):
    width: int


class Values(Encoder):
    def __init__(self, part: Input, frames: int) -> None:
        super().__init__()
        self.width = frames * math.prod(part.shape)

    def forward(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        return values.flatten(1).to(dtype)


class Categories(Encoder):
    """One-hot codes, side by side."""

    element: Tensor
    category: Tensor

    def __init__(self, part: Input, frames: int) -> None:
        super().__init__()
        categories = [torch.arange(start, start + count) for start, count in part.ranges * frames]
        elements = [torch.full_like(category, index) for index, category in enumerate(categories)]
        self.register_buffer("element", torch.cat(elements), persistent=False)
        self.register_buffer("category", torch.cat(categories), persistent=False)
        self.width = len(self.category)

    def forward(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        return (values.flatten(1)[:, self.element] == self.category).to(dtype)


class Images(Encoder):
    """Stays channels-last from the bytes to the flattened features, so that no layer has to reorder them."""

    def __init__(self, torso: nn.Module, width: int, block: int = 1) -> None:
        """The torso takes each square of `block` pixels a side as one position with more channels."""
        super().__init__()
        self.torso, self.width, self._block = torso, width, block

    def forward(self, pixels: Tensor, dtype: torch.dtype) -> Tensor:
        _, frames, height, width, channels = pixels.shape
        block, rows, columns = self._block, height // self._block, width // self._block
        blocks = pixels[:, :, : rows * block, : columns * block].unflatten(3, (-1, block)).unflatten(2, (-1, block))
        # Scaled before it is reshaped, or the compiler would work out each pixel's place by division.
        maps = (
            blocks.permute(0, 2, 4, 1, 6, 3, 5)
            .to(dtype, memory_format=torch.contiguous_format, copy=True)
            .mul_(1 / 255)
        )
        maps = maps.reshape(-1, rows, columns, frames * channels * block * block)
        return self.torso(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1)
