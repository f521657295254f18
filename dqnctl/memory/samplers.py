"""Samplers choose positions in the replay storage, and the weight that each has in the loss."""

import torch
from torch import Tensor

from dqnctl.core.schedule import multiples
from dqnctl.memory.priorities import Priorities
from dqnctl.memory.valid_indices import ValidIndices


class Sampler:
    priorities: Priorities | None = None

    def __init__(self, size: int, device: torch.device) -> None:
        self.valid = ValidIndices(size, device)

    def draw(self, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        """Positions [B] and weights [B] for float64 uniforms [B]. Must be traceable."""
        raise NotImplementedError

    def is_due(self, before: int, now: int) -> bool:
        """Whether these steps call for `upkeep`."""
        return False

    def upkeep(self) -> None:
        """Work that is too slow for every draw."""


class Uniform(Sampler):
    def draw(self, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        return self.valid.positions[(uniforms * self.valid.count).long()], _ones(uniforms)


class Proportional(Sampler):
    priorities: Priorities

    def __init__(self, size: int, device: torch.device, alpha: float, beta: Tensor | None) -> None:
        super().__init__(size, device)
        self.priorities, self._beta = Priorities(size, alpha, torch.sum, device), beta

    def draw(self, uniforms: Tensor) -> tuple[Tensor, Tensor]:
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


class Rank(Sampler):
    """A transition's rank is its place in the drawable list. New ones join at the end, until the next sort."""

    priorities: Priorities

    def __init__(
        self, size: int, device: torch.device, alpha: float | None, beta: Tensor | None, sort_every: int
    ) -> None:
        """Probabilities fall as rank ** -alpha or, without alpha, in a straight line."""
        super().__init__(size, device)
        self.priorities, self._beta, self._sort_every = Priorities(size, 1.0, torch.amax, device), beta, sort_every
        ranks = torch.arange(1, size + 1, dtype=torch.float64)
        # The straight line is counted from its low end, where it does not depend on how many there are.
        self._from_the_end, odds = (True, ranks) if alpha is None else (False, ranks**-alpha)
        self._odds, self._ends = odds.to(device), odds.cumsum(0).to(device)

    def draw(self, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        last = self.valid.count - 1
        index = torch.searchsorted(self._ends, _stratified(uniforms) * self._ends[last], right=True).minimum(last)
        positions = self.valid.positions[last - index if self._from_the_end else index]
        return positions, _importance(self._odds[index], self._beta)

    def is_due(self, before: int, now: int) -> bool:
        return multiples(self._sort_every, before, now) > 0

    def upkeep(self) -> None:
        self.valid.sort(self.priorities.leaves)


class Greedy(Sampler):
    priorities: Priorities

    def __init__(self, size: int, device: torch.device) -> None:
        super().__init__(size, device)
        self.priorities = Priorities(size, 1.0, torch.amax, device)

    def draw(self, uniforms: Tensor) -> tuple[Tensor, Tensor]:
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
