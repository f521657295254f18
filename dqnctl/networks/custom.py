"""A torso of the user's own."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dqnctl.errors import InputError
from dqnctl.networks.encoders import Encoder


class CustomTorso(nn.Module):
    """Flattens what the user's module gives, whose width it finds by trying it."""

    def __init__(self, module: nn.Module, shape: Sequence[int]) -> None:
        super().__init__()
        self.module = module
        with torch.no_grad():
            features = module.eval()(torch.zeros(2, *shape))
        if not isinstance(features, Tensor) or features.ndim < 2 or len(features) != 2:
            raise InputError(f"{type(module).__name__} must give one tensor, with a row of features for each input.")
        self.width = features[0].numel()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.module(inputs).flatten(1)


class CustomImages(Encoder):
    """Hands images over as torch usually has them: [N, channels, height, width], from 0 to 1."""

    def __init__(self, torso: CustomTorso) -> None:
        super().__init__()
        self.torso, self.width = torso, torso.width

    def forward(self, pixels: Tensor, dtype: torch.dtype) -> Tensor:
        return self.torso(
            pixels.permute(0, 1, 4, 2, 3).to(dtype, memory_format=torch.contiguous_format).flatten(1, 2) / 255
        )
