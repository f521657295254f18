"""One number for each action: its expected return."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

from dqnctl.core.rescaling import ValueScale
from dqnctl.core.tensors import Losses, Target
from dqnctl.errors import RunError
from dqnctl.networks.heads.head import Head

Penalty = Callable[[Tensor, Tensor], Tensor]


def huber(value: Tensor, target: Tensor) -> Tensor:
    return functional.huber_loss(value, target, reduction="none")


def squared(value: Tensor, target: Tensor) -> Tensor:
    return 0.5 * functional.mse_loss(value, target, reduction="none")


class Scalar(Head):
    hot = outputs_are_returns = True
    width, loss_degree = 1, 2

    def __init__(self, rescaling: ValueScale) -> None:
        super().__init__()
        self.rescaling = rescaling

    def distribution(self, outputs: Tensor) -> Tensor:
        return self.rescaling.unsquash(outputs)

    def mean(self, distribution: Tensor) -> Tensor:
        return distribution.squeeze(-1)

    def loss(self, outputs: Tensor, target: Target, penalty: Penalty = squared) -> Losses:
        value, returns = outputs.squeeze(-1), self.rescaling.squash(target.returns().squeeze(-1))
        losses = penalty(value, returns)
        if losses.shape != value.shape:
            raise RunError("A loss must give one number for each value. Take no mean, since replay weighs each.")
        return Losses(losses, (returns - value.detach()).abs())
