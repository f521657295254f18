"""One encoder for each kind of input. Each maps [N, K, *shape], in the input's own dtype, to [N, width] floats."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from dqnctl.core.spaces import Input
from dqnctl.networks.scaler import Scaler


class Encoder(nn.Module):
    width: int
    scaler: Scaler | None

    def __init__(self, scaler: Scaler | None = None) -> None:
        super().__init__()
        self.scaler = scaler

    def features(self, values: Tensor) -> Tensor:
        """From [N, K, *shape] to [N, ..., features], as its scaler takes them."""
        raise NotImplementedError


class Values(Encoder):
    def __init__(self, part: Input, frames: int, normalizes: bool) -> None:
        super().__init__(Scaler(math.prod(part.shape)) if normalizes else None)
        self.width, self._size = frames * math.prod(part.shape), math.prod(part.shape)

    def features(self, values: Tensor) -> Tensor:
        return values.reshape(*values.shape[:2], self._size)

    def forward(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        return (self.scaler(self.features(values)) if self.scaler else values).flatten(1).to(dtype)


class Categories(Encoder):
    """One-hot codes, side by side."""

    element: Tensor  # of the observation, for each entry of the codes
    starts: Tensor
    lasts: Tensor
    offsets: Tensor

    def __init__(self, part: Input, frames: int) -> None:
        super().__init__()
        starts, counts = np.array(part.ranges * frames).T
        self.width = int(counts.sum())
        tables = {"starts": starts, "lasts": counts - 1, "offsets": counts.cumsum() - counts}
        for name, table in (tables | {"element": np.arange(len(counts)).repeat(counts)}).items():
            self.register_buffer(name, torch.tensor(table), persistent=False)

    def forward(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        indices = values.flatten(1) - self.starts
        inside = indices.clamp(min=0).minimum(self.lasts)  # the zeros that pad a frame stack may be no category
        codes = indices.new_zeros(indices.shape[0], self.width, dtype=dtype)
        return codes.scatter(1, inside + self.offsets, (inside == indices).to(dtype))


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
