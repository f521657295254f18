"""Optimisers over one weight vector. Compiled, each step fuses into one pass over it. All are traceable."""

from collections.abc import Sequence
from typing import Any, Protocol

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
        self._move()
        self._rates.div_(self._rates + self._betas)

    def state(self) -> State:
        return {"mean": self._mean, "square": self._square, "rates": self._rates}

    def _move(self) -> None:
        self._weights.addcdiv_(self._mean, self._square.sqrt().add_(self._eps).div_(self._lr), value=-1)


class Muon(Adam):
    """Moves each hidden layer's matrix equally far in all directions of its mean gradient (Jordan et al. 2024).

    The other weights get Adam's step, and a matrix's is scaled to that size, so that one rate suits both.
    """

    ADAM_SIZE = 0.2  # the usual root mean square of Adam's step (Liu et al. 2025)

    def __init__(self, *adam: Any, layout: Sequence[tuple[int, int | None]], dtype: torch.dtype) -> None:
        """`layout` has each parameter's size and, for such a matrix, its rows."""
        super().__init__(*adam)
        self._sizes, self._rows, self._dtype = [size for size, _ in layout], [rows for _, rows in layout], dtype

    def _move(self) -> None:
        steps = []
        for mean, square, rows in zip(
            self._mean.split(self._sizes), self._square.split(self._sizes), self._rows, strict=True
        ):
            if rows:
                matrix = orthogonalized(mean.view(rows, -1), self._dtype)
                steps.append(matrix.float().flatten() * (self.ADAM_SIZE * max(matrix.shape) ** 0.5))
            else:
                steps.append(mean / (square.sqrt() + self._eps))
        self._weights.addcmul_(torch.cat(steps), self._lr, value=-1)


def orthogonalized(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """The same singular vectors, with singular values near 1, by a Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalized(matrix.T, dtype).T
    matrix = (matrix / matrix.norm().clamp(min=1e-20)).to(dtype)
    linear, cubic, quintic = 3.4445, -4.775, 2.0315
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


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


class WeightDecay:
    """Shrinks the weights before another optimiser's step, as AdamW does (Loshchilov and Hutter 2019)."""

    def __init__(self, optimizer: Optimizer, weights: Tensor, lr: Tensor, decays: Tensor) -> None:
        """`decays` has the rate for each weight."""
        self._optimizer, self._weights, self._lr, self._decays = optimizer, weights, lr, decays

    def step(self, gradient: Tensor) -> None:
        self._weights.addcmul_(self._weights * self._decays, self._lr, value=-1)
        self._optimizer.step(gradient)

    def state(self) -> State:
        return self._optimizer.state()
