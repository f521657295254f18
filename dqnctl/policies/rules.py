"""The rules that go by the values alone."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from dqnctl.core.spaces import Rows
from dqnctl.core.tensors import Observation, State, best_legal

Values = Callable[[Tensor], Tensor]


class Policy:
    """Takes uniforms [S, 1 + A * uniforms_per_action]. All but `check` and `state` are traceable."""

    uniforms_per_action = 1
    observes = False  # it needs `observe` before each choice and `chose` after it, even a random one

    def __call__(self, values: Tensor, mask: Tensor | None, uniforms: Tensor) -> Tensor:
        """Actions [S] for values [S, A]."""
        raise NotImplementedError

    def values(self, head: Values, outputs: Tensor) -> Tensor:
        """The values [S, A] that it goes by, from the network's outputs [S, A, Z]."""
        return head(outputs)

    def check(self, rows: Rows) -> None:
        """Refuses what it could not make sense of."""

    def observe(self, observation: Observation, reward: Tensor, running: Tensor, uniforms: Tensor) -> None:
        """Takes in where the streams are now and, where an episode is `running`, what the latest action earned."""

    def chose(self, actions: Tensor, values: Tensor, mask: Tensor | None) -> None:
        pass

    def state(self) -> State:
        return {}


def uniformly_random(mask: Tensor | None, uniforms: Tensor, actions: int) -> Tensor:
    return best_legal(uniforms[:, 1 : 1 + actions], mask)


def best_of_equals(values: Tensor, mask: Tensor | None, uniforms: Tensor) -> Tensor:
    """The best legal action, drawn evenly where several are."""
    legal = values if mask is None else values.where(mask, -torch.inf)
    return uniformly_random(legal == legal.amax(-1, keepdim=True), uniforms, values.shape[1])


@dataclass
class Greedy(Policy):
    random_ties: bool = False  # a table has them, and a network next to never

    def __call__(self, values: Tensor, mask: Tensor | None, uniforms: Tensor) -> Tensor:
        return best_of_equals(values, mask, uniforms) if self.random_ties else best_legal(values, mask)


@dataclass
class EpsilonGreedy(Policy):
    epsilon: Tensor  # one number, or [S, 1] for one in each stream
    greedy: Policy

    def __call__(self, values: Tensor, mask: Tensor | None, uniforms: Tensor) -> Tensor:
        return self.greedy(torch.where(uniforms[:, :1] < self.epsilon, uniforms[:, 1:], values), mask, uniforms)


@dataclass
class Softmax(Policy):
    temperature: Tensor

    def __call__(self, values: Tensor, mask: Tensor | None, uniforms: Tensor) -> Tensor:
        # The largest of the logits plus Gumbel noise is a draw from their softmax, and no exp can overflow.
        gumbel = -(-uniforms[:, 1:].clamp(min=1e-12).log()).log()
        return best_legal(torch.addcmul(values, gumbel, self.temperature), mask)
