"""Dense layers, plain and noisy."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

Activation = Callable[[], nn.Module]
ACTIVATIONS: dict[str, Activation] = {
    "relu": partial(nn.ReLU, inplace=True),
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}

Factors = Iterator[Tensor] | None
"""Each noisy layer in turn takes its input and output noise from this. None switches the noise off."""


class Dense(nn.Linear):
    """With `sigma`, a noisy layer with factorised Gaussian noise (Fortunato et al. 2018)."""

    def __init__(self, inputs: int, outputs: int, sigma: float | None) -> None:
        super().__init__(inputs, outputs)
        self.noise_sizes = [inputs, outputs] if sigma else []
        if sigma:
            self.weight_sigma = nn.Parameter(torch.full_like(self.weight, sigma / inputs**0.5))
            self.bias_sigma = nn.Parameter(torch.full_like(self.bias, sigma / inputs**0.5))

    def forward(self, features: Tensor, factors: Factors = None) -> Tensor:
        mean = functional.linear(features, self.weight, self.bias)
        if factors is None:
            return mean
        # Equal to adding sigma * outer(after, before) to the weights, without building that matrix.
        before, after = next(factors).to(mean.dtype), next(factors).to(mean.dtype)
        return mean.addcmul(functional.linear(features * before, self.weight_sigma, self.bias_sigma), after)


class Hidden(Dense):
    def __init__(
        self, inputs: int, outputs: int, sigma: float | None, layer_norm: bool, activation: Activation
    ) -> None:
        super().__init__(inputs, outputs, sigma)
        self.norm = nn.LayerNorm(outputs) if layer_norm else None
        self.activation = activation()

    def forward(self, features: Tensor, factors: Factors = None) -> Tensor:
        features = super().forward(features, factors)
        return self.activation(features if self.norm is None else self.norm(features))


def noise_factors(normals: Tensor, sizes: list[int]) -> Factors:
    return iter((normals.sign() * normals.abs().sqrt()).split(sizes))
