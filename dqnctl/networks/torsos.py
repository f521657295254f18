"""Convolutional torsos."""

from collections.abc import Sequence

from torch import nn

from dqnctl.errors import InputError

CONVOLUTIONS = {  # filters, kernel, stride
    "mlp": [],
    "nature": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
    "nips": [(16, 8, 4), (32, 4, 2)],
}


def convolutions(layers: Sequence[tuple[int, int, int]], shape: tuple[int, int, int]) -> tuple[nn.Module, int]:
    """A torso for [channels, height, width] pictures, and the number of values that it puts out."""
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
