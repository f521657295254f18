"""What all exchangeable parts of an agent share, whether they are ours or the user's."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dqnctl.errors import RunError


class Sizes(NamedTuple):
    features: int  # that the network's `encode` gives
    actions: int
    positions: int  # in the replay buffer


class Component(nn.Module):
    """Its parameters and buffers are checkpointed, and must keep their shapes."""

    hot = False
    """Whether it can be traced: it never branches on a tensor's value, draws no random numbers, and changes its
    buffers only in place. If not, the step that it is part of runs eagerly."""
    metrics: Sequence[str] = ()
    """The names that it passes to `log`, as an attribute of the class. Each becomes a column of metrics.csv."""
    logged: Tensor  # [metrics, 2]: the sum and the count of each, since the latest row of metrics.csv

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("logged", torch.zeros(len(self.metrics), 2), persistent=False)

    def setup(self, sizes: Sizes) -> None:
        """Makes the layers and buffers whose shapes depend on the agent. It is called once, before training."""

    def log(self, name: str, value: Tensor | float) -> None:
        """Counts a number, or a tensor's mean, towards the next row of metrics."""
        if name not in self.metrics:
            raise RunError(f'{type(self).__name__} logs {name}. List that in its class: metrics = ["{name}"].')
        total, count = self.logged[self.metrics.index(name)].unbind()
        total.add_(value.detach().float().mean() if isinstance(value, Tensor) else value)
        count.add_(1)

    def overrides(self, method: Callable[..., object]) -> bool:
        """Whether a base class's method needs calling at all."""
        return getattr(type(self), method.__name__) is not method

    def take_metrics(self) -> dict[str, float | None]:
        """The mean of each since the last call."""
        means = [total / count if count else None for total, count in self.logged.tolist()]
        self.logged.zero_()
        return dict(zip(self.metrics, means, strict=True))
