"""The parts that a learner is made of: loss terms, target rules and batch transforms."""

from torch import Tensor

from dqnctl.core.component import Component
from dqnctl.core.tensors import Batch, Losses, Target
from dqnctl.learners.outputs import QOutputs


class LossTerm(Component):
    """One summand of the loss. Its parameters are trained with the network's."""

    def forward(self, batch: Batch, online: QOutputs, target: QOutputs) -> Tensor | Losses:
        """A loss [B, L] for each transition. As `Losses`, it also adds to the errors of prioritised replay."""
        raise NotImplementedError

    def after_update(self, batch: Batch, online: QOutputs) -> None:
        """Follows the optimiser's step, with the outputs of the new weights."""

    def has_converged(self) -> bool:
        """Whether the run should stop. It is asked between steps, and need not be traceable."""
        return False


class TargetRule(Component):
    """Says what each transition's return should be. No gradient flows through it."""

    def forward(self, batch: Batch, online: QOutputs, target: QOutputs) -> Target:
        raise NotImplementedError


class Transform(Component):
    """Changes each batch before the networks see it."""

    uniforms = 0
    """How many random numbers it needs for each sample."""

    def forward(self, batch: Batch, uniforms: Tensor) -> Batch:
        """`uniforms` is [B, self.uniforms], from 0 to below 1."""
        raise NotImplementedError
