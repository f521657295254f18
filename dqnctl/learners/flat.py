"""All of a network's trained weights as one vector, so that a step, a clip or a target copy is one operation."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn


def trained(network: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


def flatten(tensors: Sequence[Tensor], like: Sequence[Tensor]) -> Tensor:
    """Each in the order that its counterpart has in memory."""
    return torch.cat([_in_memory_order(*pair).flatten() for pair in zip(tensors, like, strict=True)])


def share_one_vector(network: nn.Module) -> Tensor:
    """Turns the trained parameters into views of the vector returned."""
    parameters = trained(network)
    vector = flatten([parameter.detach() for parameter in parameters], parameters)
    for parameter, part in zip(parameters, vector.split([p.numel() for p in parameters]), strict=True):
        part = part.view(_in_memory_order(parameter, parameter).shape)
        parameter.data = part.permute(0, 3, 1, 2) if _is_channels_last(parameter) else part
    return vector


class Follower:
    """Copies tensors into their counterparts, whatever their precision."""

    def __init__(self, followers: Iterable[Tensor], leaders: Iterable[Tensor]) -> None:
        pairs = zip(followers, leaders, strict=True)
        self._pairs = [(follower.detach(), leader.detach()) for follower, leader in pairs if follower is not leader]

    def __call__(self) -> None:
        """Must be traceable."""
        for follower, leader in self._pairs:
            follower.copy_(leader)


def _is_channels_last(tensor: Tensor) -> bool:
    return tensor.ndim == 4 and not tensor.is_contiguous()


def _in_memory_order(tensor: Tensor, like: Tensor) -> Tensor:
    return tensor.permute(0, 2, 3, 1) if _is_channels_last(like) else tensor
