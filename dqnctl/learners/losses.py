"""Pure, batched losses.

Each takes the outputs [..., Z] for the action taken, the next state's distribution [..., Z], and the reward and
discount [..., 1]. It gives the loss [...] and the error [...] that prioritised replay goes by.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from dqnctl.core.rescaling import Rescaling
from dqnctl.errors import RunError

UNIT = 2.0**48  # probabilities are summed as whole multiples of 1 / UNIT, and so the same in whatever order a GPU adds

Loss = Callable[[Tensor, Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


def huber(value: Tensor, target: Tensor) -> Tensor:
    return functional.huber_loss(value, target, reduction="none")


def squared(value: Tensor, target: Tensor) -> Tensor:
    return 0.5 * functional.mse_loss(value, target, reduction="none")


@dataclass
class TemporalDifference:
    penalty: Callable[[Tensor, Tensor], Tensor]
    rescaling: Rescaling

    def __call__(self, value: Tensor, following: Tensor, reward: Tensor, discount: Tensor) -> tuple[Tensor, Tensor]:
        value, target = value.squeeze(-1), self.rescaling.squash(reward.addcmul(discount, following)).squeeze(-1)
        losses = self.penalty(value, target)
        if losses.shape != value.shape:
            raise RunError("A loss must give one number for each value. Take no mean, since replay weighs each.")
        return losses, (target - value.detach()).abs()


@dataclass
class QuantileRegression:
    rescaling: Rescaling

    def __call__(self, quantiles: Tensor, following: Tensor, reward: Tensor, discount: Tensor) -> tuple[Tensor, Tensor]:
        count = quantiles.shape[-1]
        levels = (torch.arange(count, device=quantiles.device).unsqueeze(-1) + 0.5) / count
        targets = self.rescaling.squash(reward.addcmul(discount, following))
        errors = targets.unsqueeze(-2) - quantiles.unsqueeze(-1)
        # Huber's loss of each pair, times the level if its error is above 0 and otherwise times 1 - level. Written
        # as twice its slope times a line, which spares the pairs a comparison and a choice, both slow kernels.
        clipped = errors.detach().clamp(-1, 1)
        slopes = clipped.addcmul(clipped.abs(), 2 * levels - 1)
        loss = (slopes * errors.sub(clipped, alpha=0.5)).sum((-2, -1)) / (2 * count)
        return loss, loss.detach()


@dataclass
class CrossEntropy:
    """C51's loss. Its error is the KL divergence, as in the Rainbow paper."""

    returns: Tensor  # of the atoms, evenly spaced once they are squashed
    rescaling: Rescaling

    def __call__(self, logits: Tensor, following: Tensor, reward: Tensor, discount: Tensor) -> tuple[Tensor, Tensor]:
        squash = self.rescaling.squash
        target = project(following, squash(reward.addcmul(discount, self.returns)), squash(self.returns))
        loss = -(target * logits.log_softmax(-1)).sum(-1)
        return loss, (loss.detach() + target.xlogy(target).sum(-1)).clamp(min=0)


def project(probabilities: Tensor, points: Tensor, atoms: Tensor) -> Tensor:
    """Shares each point's probability between the two atoms beside it. A point on an atom gives it everything."""
    last = len(atoms) - 1
    places = ((points - atoms[0]) * (last / (atoms[-1] - atoms[0]))).clamp(0, last)
    below = places.long().clamp(0, last - 1)
    whole = probabilities * UNIT
    raised = (whole * (places - below)).long()
    sums = torch.zeros_like(raised).scatter_add_(-1, below, whole.long() - raised).scatter_add_(-1, below + 1, raised)
    return sums / UNIT
