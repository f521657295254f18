"""Each rule maps values [S, A], a mask and uniforms [S, A + 1] to actions [S], and changes nothing. All are hot."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from dqnctl.core.tensors import best_legal

Policy = Callable[[Tensor, Tensor | None, Tensor], Tensor]


def greedy(values: Tensor, mask: Tensor | None, uniforms: Tensor) -> Tensor:
    return best_legal(values, mask)


def uniformly_random(mask: Tensor | None, uniforms: Tensor) -> Tensor:
    return best_legal(uniforms[:, 1:], mask)


@dataclass
class EpsilonGreedy:
    epsilon: Tensor  # one number, or [S, 1] for one in each stream

    def __call__(self, values: Tensor, mask: Tensor | None, uniforms: Tensor) -> Tensor:
        explores = uniforms[:, :1] < self.epsilon
        return best_legal(torch.where(explores, uniforms[:, 1:], values), mask)


@dataclass
class Softmax:
    temperature: Tensor

    def __call__(self, values: Tensor, mask: Tensor | None, uniforms: Tensor) -> Tensor:
        # The largest of the logits plus Gumbel noise is a draw from their softmax, and no exp can overflow.
        gumbel = -(-uniforms[:, 1:].clamp(min=1e-12).log()).log()
        return best_legal(torch.addcmul(values, gumbel, self.temperature), mask)
