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


class Pictures(Encoder):
    """Stays channels-last from the bytes to the flattened features, so that no layer has to reorder them."""

    def __init__(self, torso: nn.Module, width: int) -> None:
        super().__init__()
        self.torso, self.width = torso, width

    def forward(self, pixels: Tensor, dtype: torch.dtype) -> Tensor:
        stacked = _frames_as_channels(pixels).to(dtype).mul_(1 / 255)
        return self.torso(stacked.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1)


def _frames_as_channels(pixels: Tensor) -> Tensor:
    """[N, K, height, width, C] to [N, height, width, K * C]."""
    # Four bytes make a word, which a CPU vectorises; moving bytes it does not. ONNX cannot express that.
    if pixels.shape[1] == 4 and pixels.shape[-1] == 1 and not torch.compiler.is_exporting():
        first, second, third, fourth = pixels.int().unbind(1)
        return (first | second << 8 | third << 16 | fourth << 24).view(torch.uint8)
    return torch.cat(pixels.unbind(1), -1)
