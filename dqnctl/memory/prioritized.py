"""Prioritised replay (Schaul et al. 2016)."""

import torch
from torch import Tensor

from dqnctl.core.component import Sizes
from dqnctl.memory.priorities import Priorities
from dqnctl.memory.samplers import Sampler


class Prioritized(Sampler):
    hot = True
    priorities: Priorities

    def track(self, closed: Tensor, opened: Tensor) -> None:
        self.priorities.track(closed, opened)

    def update(self, positions: Tensor, errors: Tensor) -> None:
        self.priorities.write(positions, errors)


class Proportional(Prioritized):
    def __init__(self, alpha: float, beta: Tensor | None) -> None:
        super().__init__()
        self._alpha, self._beta = alpha, beta

    def setup(self, sizes: Sizes) -> None:
        self.priorities = Priorities(sizes.positions, self._alpha, torch.sum)

    def forward(self, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        positions = self.find(_stratified(uniforms))
        return positions, _importance(self.priorities.leaves[positions], self._beta)

    def find(self, shares: Tensor) -> Tensor:
        """The positions at these shares of the total priority."""
        sums = self.priorities.blocks
        ends = sums.cumsum(0)
        mass = (shares * ends[-1]).long().minimum(ends[-1] - 1)
        block = torch.searchsorted(ends, mass, right=True)
        within = (mass - ends[block] + sums[block]).unsqueeze(-1)
        return block * self.priorities.width + (self.priorities.rows(block).cumsum(-1) <= within).sum(-1)


class Rank(Prioritized):
    """A transition's rank is its place among the valid positions. New ones join at the end, until the next sort."""

    _odds: Tensor
    _ends: Tensor

    def __init__(self, alpha: float | None, beta: Tensor | None, sort_every: int) -> None:
        """Probabilities fall as rank ** -alpha or, without alpha, in a straight line."""
        super().__init__()
        self._alpha, self._beta, self.refresh_every = alpha, beta, sort_every

    def setup(self, sizes: Sizes) -> None:
        self.priorities = Priorities(sizes.positions, 1.0, torch.amax)
        ranks = torch.arange(1, sizes.positions + 1, dtype=torch.float64)
        # The straight line is counted from its low end, where it does not depend on how many there are.
        self.register_buffer("_odds", ranks if self._alpha is None else ranks**-self._alpha, persistent=False)
        self.register_buffer("_ends", self._odds.cumsum(0), persistent=False)

    def forward(self, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        last = self.valid.count - 1
        index = torch.searchsorted(self._ends, _stratified(uniforms) * self._ends[last], right=True).minimum(last)
        positions = self.valid.positions[last - index if self._alpha is None else index]
        return positions, _importance(self._odds[index], self._beta)

    def refresh(self) -> None:
        self.valid.sort(self.priorities.leaves)


class Greedy(Prioritized):
    def setup(self, sizes: Sizes) -> None:
        self.priorities = Priorities(sizes.positions, 1.0, torch.amax)

    def forward(self, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        # The B largest leaves all lie in the B blocks with the largest maxima.
        size, width, maxima = len(uniforms), self.priorities.width, self.priorities.blocks
        blocks = maxima.topk(min(size, len(maxima))).indices
        leaves = self.priorities.rows(blocks).flatten()
        largest = leaves.topk(min(size, len(leaves))).indices
        largest = largest[torch.arange(size, device=leaves.device) % self.valid.count]  # repeats if too few
        return blocks[largest // width] * width + largest % width, _ones(uniforms)


def _stratified(uniforms: Tensor) -> Tensor:
    """One draw from each of B equal parts of [0, 1)."""
    return (torch.arange(len(uniforms), device=uniforms.device) + uniforms) / len(uniforms)


def _importance(odds: Tensor, beta: Tensor | None) -> Tensor:
    """Weights that undo the bias of these odds, scaled so that the batch's largest is 1."""
    return _ones(odds) if beta is None else (odds.amin() / odds).float() ** beta


def _ones(like: Tensor) -> Tensor:
    return torch.ones_like(like, dtype=torch.float32)
