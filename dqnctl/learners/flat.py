"""All of a network's weights as one vector, so that a step, a clip or a target copy is one operation."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def flatten(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([_in_memory_order(tensor).flatten() for tensor in tensors])


def share_one_vector(network: nn.Module) -> Tensor:
    """Turns the parameters into views of the vector returned. Convolutions' end up channels-last."""
    parameters = list(network.parameters())
    vector = flatten([parameter.detach() for parameter in parameters])
    for parameter, part in zip(parameters, vector.split([p.numel() for p in parameters]), strict=True):
        part = part.view(_in_memory_order(parameter).shape)
        parameter.data = part.permute(0, 3, 1, 2) if part.ndim == 4 else part
    return vector


def _in_memory_order(tensor: Tensor) -> Tensor:
    return tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor


class Follower:
    """Copies one network's weights into another of the same shape, whatever its precision."""

    def __init__(self, follower: nn.Module, leader: nn.Module) -> None:
        pairs = zip(follower.parameters(), leader.parameters(), strict=True)
        self._pairs = [(own.detach(), leading.detach()) for own, leading in pairs if own is not leading]

    def __call__(self) -> None:
        """Hot."""
        for own, leading in self._pairs:
            own.copy_(leading)
