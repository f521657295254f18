"""Between returns, in the env's units, and the numbers that a network learns."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Rescaling:
    """Value rescaling (Pohlen et al. 2018): h(return) grows like its square root. Without `epsilon`, the identity.

    The textbook forms cancel most of float32's digits near 0; these do not.
    """

    epsilon: float | None = None

    def squash(self, returns: Tensor) -> Tensor:
        if self.epsilon is None:
            return returns
        return returns / ((returns.abs() + 1).sqrt() + 1) + self.epsilon * returns

    def unsquash(self, squashed: Tensor) -> Tensor:
        if self.epsilon is None:
            return squashed
        b = 1 + 2 * self.epsilon
        root = 2 * squashed / (b + (b * b + 4 * self.epsilon * squashed.abs()).sqrt())
        return root * (root.abs() + 2)


class Standardization(nn.Module):
    """Takes an offset from returns and divides them by a scale. Training fits both to the rewards that it meets."""

    offset: Tensor
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("offset", torch.zeros(()))
        self.register_buffer("scale", torch.ones(()))

    def set(self, offset: float, scale: float) -> None:
        self.offset.fill_(offset)
        self.scale.fill_(scale)

    def squash(self, returns: Tensor) -> Tensor:
        return (returns - self.offset) / self.scale

    def unsquash(self, squashed: Tensor) -> Tensor:
        return self.offset.addcmul(squashed, self.scale)


ValueScale = Rescaling | Standardization
