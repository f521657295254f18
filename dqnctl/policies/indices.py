"""The bandit rules, all traceable. Each gives every action an index [S, A], and the largest one's action is taken."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

BISECTIONS = 14  # to within 1e-4
GAMMA_TRIES = 4  # each is accepted with a probability above 0.95


@dataclass
class ActionStats:
    """Of each action in one state, [S, A]."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    @property
    def budget(self) -> Tensor:
        """ln t / n, where t counts all of the state's actions."""
        return self.count.sum(-1, keepdim=True).clamp(min=1).log() / self.count.clamp(min=1)

    def untried_first(self, index: Tensor) -> Tensor:
        return index.where(self.count > 0, torch.inf)


@dataclass
class Rule:
    index: Callable[[ActionStats, Tensor], Tensor]
    uniforms: int = 0  # that it takes for each action, as [S, A, uniforms]
    bounded: bool = True  # it needs rewards in [0, 1]
    binary: bool = False  # it counts a reward as a success with that probability


def ucb1(seen: ActionStats, uniforms: Tensor) -> Tensor:
    return seen.untried_first(seen.mean + (2 * seen.budget).sqrt())


def ucb1_tuned(seen: ActionStats, uniforms: Tensor) -> Tensor:
    variance_bound = (seen.variance + (2 * seen.budget).sqrt()).clamp(max=0.25)
    return seen.untried_first(seen.mean + (seen.budget * variance_bound).sqrt())


def ucb_v(seen: ActionStats, uniforms: Tensor) -> Tensor:
    return seen.untried_first(seen.mean + (2 * seen.variance * seen.budget).sqrt() + 3 * seen.budget)


def kl_ucb(seen: ActionStats, uniforms: Tensor) -> Tensor:
    """The largest q with kl(mean, q) <= ln t / n."""
    mean, low, step = seen.mean, seen.mean, 1 - seen.mean
    least_likelihood = mean.xlogy(mean) + (1 - mean).xlogy(1 - mean) - seen.budget
    for _ in range(BISECTIONS):
        step = step / 2
        middle = low + step
        low = middle.where(mean.xlogy(middle) + (1 - mean).xlogy(1 - middle) >= least_likelihood, low)
    return seen.untried_first(low)


def thompson_beta(seen: ActionStats, uniforms: Tensor) -> Tensor:
    """A draw from Beta(1 + successes, 1 + failures)."""
    shapes = 1 + seen.count.unsqueeze(-1) * torch.stack([seen.mean, 1 - seen.mean], -1)
    gammas = _gamma(shapes, uniforms.unflatten(-1, (2, GAMMA_TRIES, 2)))
    return gammas[..., 0] / gammas.sum(-1)


def thompson_gaussian(seen: ActionStats, uniforms: Tensor) -> Tensor:
    """A draw from the posterior of the mean, for a standard normal prior and noise."""
    return seen.count * seen.mean / (seen.count + 1) + _normal(uniforms[..., 0]) / (seen.count + 1).sqrt()


RULES = {
    "ucb1": Rule(ucb1),
    "ucb1_tuned": Rule(ucb1_tuned),
    "ucb_v": Rule(ucb_v),
    "kl_ucb": Rule(kl_ucb),
    "thompson_beta": Rule(thompson_beta, uniforms=2 * GAMMA_TRIES * 2, binary=True),
    "thompson_gaussian": Rule(thompson_gaussian, uniforms=1, bounded=False),
}


def _normal(uniforms: Tensor) -> Tensor:
    return torch.special.ndtri(uniforms.clamp(min=2**-25))


def _gamma(shape: Tensor, uniforms: Tensor) -> Tensor:
    """Marsaglia and Tsang's method, with all its tries at once. Should they all fail, the draw is near the mode."""
    center, normal = shape.unsqueeze(-1) - 1 / 3, _normal(uniforms[..., 0])
    cube = (1 + normal / (9 * center).sqrt()).clamp(min=1e-9) ** 3
    accepted = uniforms[..., 1].log() < normal**2 / 2 + center * (1 - cube + cube.log())
    first = accepted & (accepted.cumsum(-1) == 1)
    return center.squeeze(-1) * (cube * first).sum(-1).where(accepted.any(-1), 1.0)
