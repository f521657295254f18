"""Pure, batched losses. Each gives one value per transition."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

Loss = Callable[[Tensor, Tensor], Tensor]


def huber(value: Tensor, target: Tensor) -> Tensor:
    return functional.huber_loss(value, target, reduction="none")


def squared(value: Tensor, target: Tensor) -> Tensor:
    return 0.5 * functional.mse_loss(value, target, reduction="none")
