"""Convolutional torsos."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from dqnctl.errors import InputError
from dqnctl.networks.dense import ACTIVATIONS, Activation

CONVOLUTIONS = {  # filters, kernel, stride
    "mlp": [],
    "nature": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
    "nips": [(16, 8, 4), (32, 4, 2)],
    "efficient": [(32, 5, 5), (64, 5, 5)],
}
IMPALA_FILTERS = (16, 32, 32)
CONTRAST_GAIN = 4

Layers = Sequence[tuple[int, int, int]]


class Torso(NamedTuple):
    module: nn.Module
    width: int  # the number of values that it puts out
    block: int  # it takes squares of so many pixels a side as channels


def build_torso(
    kind: str | Layers,
    shape: tuple[int, int, int],
    contrast: bool = False,
    activation: Activation = ACTIVATIONS["relu"],
    blocks: bool = True,
) -> Torso:
    """A torso for [channels, height, width] images. With `blocks`, it takes them as `Images` hands them over."""
    if kind == "impala":
        module, width = _impala(*shape, contrast, activation)
    else:
        module, width = _convolutions(
            CONVOLUTIONS[kind] if isinstance(kind, str) else kind, shape, contrast, activation
        )
    for layer in module.modules():
        if contrast and isinstance(layer, nn.Conv2d) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")  # torch's own fades the signal layer by layer
            nn.init.zeros_(layer.bias)
    if module and not blocks:
        cast(_Entry, module[0]).block = 1
    module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return Torso(module, width, cast(_Entry, module[0]).block if module else 1)


def _convolutions(
    layers: Layers, shape: tuple[int, int, int], contrast: bool, activation: Activation
) -> tuple[nn.Sequential, int]:
    channels, height, width = shape
    torso = nn.Sequential()
    for filters, kernel, stride in layers:
        if kernel > min(height, width):
            raise InputError(
                f"Images of {shape[1]} x {shape[2]} are too small for network.torso. "
                "Raise env.image.size, or choose smaller kernels and strides."
            )
        convolution = nn.Conv2d if torso else partial(_Entry, contrast=contrast)
        torso.extend([convolution(channels, filters, kernel, stride), activation()])
        channels, height, width = filters, (height - kernel) // stride + 1, (width - kernel) // stride + 1
    return torso, channels * height * width


def _impala(
    channels: int, height: int, width: int, contrast: bool, activation: Activation
) -> tuple[nn.Sequential, int]:
    torso = nn.Sequential()
    for filters in IMPALA_FILTERS:
        convolution = nn.Conv2d if torso else partial(_Entry, contrast=contrast)
        entry = convolution(channels, filters, 3, 1, padding=1)
        torso.extend(
            [entry, nn.MaxPool2d(3, 2, padding=1), _Residual(filters, activation), _Residual(filters, activation)]
        )
        channels, height, width = filters, (height + 1) // 2, (width + 1) // 2
    return torso.append(activation()), channels * height * width


class _Entry(nn.Conv2d):
    """A torso's first convolution.

    Kernels are slow with as few channels as an image has. So where its stride allows, it takes blocks of pixels as
    channels and moves by one block at a time (space-to-depth), which is the same sum.
    """

    def __init__(self, channels: int, filters: int, kernel: int, stride: int, padding: int = 0, *, contrast: bool):
        super().__init__(channels, filters, kernel, stride, padding)
        self.block, self._contrast = 1 if kernel % stride else stride, contrast

    def forward(self, blocks: Tensor) -> Tensor:
        weight = self.weight.to(blocks.dtype)
        if self._contrast:  # filters that sum to zero are blind to a plain background
            weight = CONTRAST_GAIN * (weight - weight.mean((1, 2, 3), keepdim=True))
        # This is `pixel_unshuffle`, which older exporters to ONNX turn into another order of the channels.
        weight = weight.unflatten(3, (-1, self.block)).unflatten(2, (-1, self.block)).permute(0, 1, 3, 5, 2, 4)
        weight = weight.flatten(1, 3).contiguous(memory_format=torch.channels_last)
        return functional.conv2d(blocks, weight, self.bias, self.stride[0] // self.block, self.padding)


class _Residual(nn.Module):
    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        self.activation = activation()

    def forward(self, maps: Tensor) -> Tensor:
        # A copy, since an activation may work in place.
        return maps + self.second(self.activation(self.first(self.activation(maps.clone()))))
