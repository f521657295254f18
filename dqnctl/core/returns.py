"""Returns, as pure functions of rewards and endings. Time runs along the last axis."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Window(NamedTuple):
    """The N steps that follow each of some states. Each field is [..., N]."""

    reward: Tensor
    terminal: Tensor  # nothing after this step counts
    last: Tensor  # the episode ends here, by termination or by truncation


class Returns(NamedTuple):
    """The return is `reward + discount * value`, for the value of the state so many `steps` later."""

    reward: Tensor
    discount: Tensor
    steps: Tensor


def n_step_returns(window: Window, gamma: Tensor, n: Tensor | None = None) -> Returns:
    """Of n steps, rounded, or by default of the whole window. An ending leaves fewer."""
    if window.reward.shape[-1] == 1:  # the usual case needs none of the dozen operations below
        reward, terminal = window.reward.squeeze(-1), window.terminal.squeeze(-1)
        return Returns(reward, gamma * ~terminal, torch.ones_like(terminal, dtype=torch.int64))
    exponents = torch.arange(window.reward.shape[-1] + 1.0, device=gamma.device)
    powers, stops = gamma**exponents, window.terminal | window.last
    counted = stops.cumsum(-1) == stops  # up to and including the first stop
    if n is not None:
        counted &= exponents[:-1] < n.round()
    steps = counted.sum(-1)
    discount = powers[steps].masked_fill((window.terminal & counted).any(-1), 0.0)
    return Returns((window.reward * counted * powers[:-1]).sum(-1), discount, steps)


def lambda_returns(reward: Tensor, discount: Tensor, next_value: Tensor, traces: Tensor) -> Tensor:
    """G = r + d ((1 - lambda) V' + lambda G'). `traces` is lambda at each step, and 0 where none leads to it."""
    onward = functional.pad(traces[..., 1:], (0, 1))
    return monte_carlo_returns(reward + discount * (1 - onward) * next_value, discount * onward)


def monte_carlo_returns(reward: Tensor, discount: Tensor) -> Tensor:
    """G = r + d G' at each step, with nothing after the last. Each round doubles the steps that are summed."""
    span = 1
    while span < reward.shape[-1]:
        reward = reward.addcmul(discount, functional.pad(reward[..., span:], (0, span)))
        discount = discount * functional.pad(discount[..., span:], (0, span))
        span *= 2
    return reward
