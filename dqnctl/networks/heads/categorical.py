"""C51 (Bellemare et al. 2017): a probability for each of some fixed returns, the atoms."""

import torch
from torch import Tensor

from dqnctl.core.rescaling import Rescaling, ValueScale
from dqnctl.core.tensors import Losses, Target
from dqnctl.networks.heads.head import Head

UNIT = 2.0**48  # probabilities are summed as whole multiples of 1 / UNIT, and so the same in whatever order a GPU adds


class Categorical(Head):
    """The atoms are evenly spaced once they are squashed. The error is the KL divergence, as in the Rainbow paper."""

    hot = True
    atoms: Tensor

    def __init__(self, atoms: int, v_min: float, v_max: float, rescaling: ValueScale) -> None:
        """With a `Standardization`, the bounds are in its units, and so follow the returns."""
        super().__init__()
        self.width, self.rescaling = atoms, rescaling
        fixed = rescaling if isinstance(rescaling, Rescaling) else Rescaling()
        low, high = fixed.squash(torch.tensor([v_min, v_max], device="cpu")).tolist()
        self.register_buffer("atoms", fixed.unsquash(torch.linspace(low, high, atoms)), persistent=False)

    @property
    def returns(self) -> Tensor:
        """Of the atoms, in the env's units."""
        return self.atoms if isinstance(self.rescaling, Rescaling) else self.rescaling.unsquash(self.atoms)

    def distribution(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def mean(self, distribution: Tensor) -> Tensor:
        return (distribution * self.returns).sum(-1)

    def loss(self, outputs: Tensor, target: Target) -> Losses:
        wanted = self.wanted(target)
        losses = -(wanted * outputs.log_softmax(-1)).sum(-1)
        return Losses(losses, (losses.detach() + wanted.xlogy(wanted).sum(-1)).clamp(min=0))

    def wanted(self, target: Target) -> Tensor:
        """The probabilities that the target calls for."""
        squash, returns = self.rescaling.squash, self.returns
        return project(target.distribution, squash(target.returns(returns)), squash(returns))


def project(probabilities: Tensor, points: Tensor, atoms: Tensor) -> Tensor:
    """Shares each point's probability between the two atoms beside it. A point on an atom gives it everything."""
    last = len(atoms) - 1
    places = ((points - atoms[0]) * (last / (atoms[-1] - atoms[0]))).clamp(0, last)
    below = places.long().clamp(0, last - 1)
    whole = probabilities * UNIT
    raised = (whole * (places - below)).long()
    sums = torch.zeros_like(raised).scatter_add_(-1, below, whole.long() - raised).scatter_add_(-1, below + 1, raised)
    return sums / UNIT
