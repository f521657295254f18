"""Optimisers over one weight vector. Compiled, each step fuses into one pass over it. All are hot."""

from typing import Protocol

import torch
from torch import Tensor

from dqnctl.core.tensors import State


class Optimizer(Protocol):
    def step(self, gradient: Tensor) -> None:
        """Updates the weights in place, and may overwrite the gradient."""

    def state(self) -> State: ...


class SGD:
    def __init__(self, weights: Tensor, lr: Tensor) -> None:
        self._weights, self._lr = weights, lr

    def step(self, gradient: Tensor) -> None:
        self._weights.addcmul_(gradient, self._lr, value=-1)

    def state(self) -> State:
        return {}


class Adam:
    """Keeps its two means already corrected for bias.

    Update t then enters a mean at the rate (1 - beta) / (1 - beta^t), and each rate follows from the one before.
    """

    def __init__(self, weights: Tensor, lr: Tensor, beta1: float, beta2: float, eps: float) -> None:
        self._weights, self._lr, self._eps = weights, lr, eps
        self._mean, self._square = torch.zeros_like(weights), torch.zeros_like(weights)
        self._betas, self._rates = weights.new_tensor([beta1, beta2]), weights.new_ones(2)

    def step(self, gradient: Tensor) -> None:
        mean_rate, square_rate = self._rates.unbind()
        self._mean.lerp_(gradient, mean_rate)
        self._square.lerp_(gradient.square_(), square_rate)
        self._weights.addcdiv_(self._mean, self._square.sqrt().add_(self._eps).div_(self._lr), value=-1)
        self._rates.div_(self._rates + self._betas)

    def state(self) -> State:
        return {"mean": self._mean, "square": self._square, "rates": self._rates}


class RMSProp:
    """The Nature paper's: centred, and with eps under the root, where torch's has it outside."""

    def __init__(self, weights: Tensor, lr: Tensor, decay: float, eps: float) -> None:
        self._weights, self._lr, self._rate, self._eps = weights, lr, 1 - decay, eps
        self._mean, self._square = torch.zeros_like(weights), torch.zeros_like(weights)

    def step(self, gradient: Tensor) -> None:
        self._mean.lerp_(gradient, self._rate)
        self._square.lerp_(gradient.square(), self._rate)
        variance = self._square.addcmul(self._mean, self._mean, value=-1).clamp_(min=0)  # rounding can go below 0
        self._weights.addcdiv_(gradient.mul_(self._lr), variance.add_(self._eps).sqrt_(), value=-1)

    def state(self) -> State:
        return {"mean": self._mean, "square": self._square}
