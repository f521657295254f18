"""Convolutional torsos."""

from collections.abc import Sequence

from torch import Tensor, nn

from dqnctl.errors import InputError

CONVOLUTIONS = {  # filters, kernel, stride
    "mlp": [],
    "nature": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
    "nips": [(16, 8, 4), (32, 4, 2)],
    "efficient": [(32, 5, 5), (64, 5, 5)],
}
IMPALA_FILTERS = (16, 32, 32)


def build_torso(kind: str | Sequence[tuple[int, int, int]], shape: tuple[int, int, int]) -> tuple[nn.Module, int]:
    """A torso for [channels, height, width] pictures, and the number of values that it puts out."""
    if kind == "impala":
        return _impala(*shape)
    return _convolutions(CONVOLUTIONS[kind] if isinstance(kind, str) else kind, shape)


def _convolutions(layers: Sequence[tuple[int, int, int]], shape: tuple[int, int, int]) -> tuple[nn.Module, int]:
    channels, height, width = shape
    torso = nn.Sequential()
    for filters, kernel, stride in layers:
        if kernel > min(height, width):
            raise InputError(
                f"Pictures of {shape[1]} x {shape[2]} are too small for network.torso. "
                "Raise env.image.size, or choose smaller kernels and strides."
            )
        torso.extend([nn.Conv2d(channels, filters, kernel, stride), nn.ReLU(inplace=True)])
        channels, height, width = filters, (height - kernel) // stride + 1, (width - kernel) // stride + 1
    return torso, channels * height * width


def _impala(channels: int, height: int, width: int) -> tuple[nn.Module, int]:
    torso = nn.Sequential()
    for filters in IMPALA_FILTERS:
        entry = nn.Conv2d(channels, filters, 3, padding=1)
        torso.extend([entry, nn.MaxPool2d(3, 2, padding=1), _Residual(filters), _Residual(filters)])
        channels, height, width = filters, (height + 1) // 2, (width + 1) // 2
    return torso.append(nn.ReLU()), channels * height * width


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.second(self.first(maps.relu()).relu_())
