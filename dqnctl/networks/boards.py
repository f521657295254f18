"""Convolutions for boards, and for small or float images."""

import torch
from torch import Tensor, nn

from dqnctl.core.boards import channels_first, grid_shape, has_few_levels
from dqnctl.core.spaces import Input
from dqnctl.networks.dense import Activation
from dqnctl.networks.encoders import Encoder
from dqnctl.networks.scaler import Scaler

FILTERS = 32
MAX_SIDE = 16  # larger ones are halved first
BYTE_CODES = 12  # bytes below this may be kinds of piece, as MiniGrid's are, so each also gets a plane


class Planes(Encoder):
    """Hands a grid to a torso as [N, planes, height, width]."""

    codes: Tensor

    def __init__(self, part: Input, frames: int, normalizes: bool, one_hot: bool) -> None:
        """With `one_hot`, each whole number that may be a kind of piece gets a plane of its own."""
        channels, height, width = grid_shape(part)
        low, high = part.levels or (0, 0)
        has_pieces = has_few_levels(part)
        super().__init__(Scaler(channels) if normalizes and not has_pieces else None)
        self._grid, self._channels_first = (channels, height, width), channels_first(part)
        self._keeps_values = not (one_hot and has_pieces)
        pieces = range(low + 1, max(high, low + 1) + 1)  # the lowest needs no plane of its own
        codes = pieces if has_pieces else range(BYTE_CODES * (part.dtype == "uint8"))
        self.register_buffer("codes", torch.tensor(codes if one_hot else []), persistent=False)
        self.shape = frames * channels * (len(self.codes) + self._keeps_values), height, width

    def attach(self, torso: nn.Module, width: int) -> "Planes":
        self.torso, self.width = torso, width
        return self

    def features(self, values: Tensor) -> Tensor:
        """[N, K, height, width, channels]."""
        if self._channels_first:
            return values.movedim(2, -1)
        return values.reshape(*values.shape[:2], *self._grid[1:], self._grid[0])

    def forward(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        cells = self.features(values)
        planes = [(cells.unsqueeze(-1) == self.codes).flatten(-2)] if len(self.codes) else []
        if self._keeps_values:
            planes.append(self.scaler(cells) if self.scaler else cells)
        stacked = torch.cat([plane.to(dtype) for plane in planes], -1).movedim(1, 3).flatten(3)
        return self.torso(stacked.permute(0, 3, 1, 2)).flatten(1)


class BoardTorso(nn.Module):
    """Finds each local pattern wherever it lies, along with its place.

    Only each filter's maximum over the board goes on. Weights for single cells would learn layouts by heart.
    """

    coordinates: Tensor

    def __init__(self, shape: tuple[int, int, int], activation: Activation) -> None:
        super().__init__()
        channels, height, width = shape
        self.shrinking = nn.Sequential()
        while max(height, width) > MAX_SIDE:
            self.shrinking.extend([nn.Conv2d(channels, FILTERS // 2, 3, 2, 1), activation()])
            channels, height, width = FILTERS // 2, (height + 1) // 2, (width + 1) // 2
        axes = torch.meshgrid(torch.linspace(-1, 1, height), torch.linspace(-1, 1, width), indexing="ij")
        self.register_buffer("coordinates", torch.stack(axes, -1), persistent=False)
        self.local, self.activation = nn.Conv2d(channels, FILTERS, 3, padding=1), activation()
        self.place, self.mixing = nn.Linear(2, FILTERS, bias=False), nn.Linear(FILTERS, FILTERS)
        self.width = FILTERS
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, planes: Tensor) -> Tensor:
        """Gives [N, width, 1, 1], as maps."""
        cells = self.local(self.shrinking(planes)).permute(0, 2, 3, 1) + self.place(self.coordinates)
        return self.mixing(self.activation(cells)).amax((1, 2))[..., None, None]
