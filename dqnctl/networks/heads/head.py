"""What every head offers."""

from collections.abc import Callable

from torch import Tensor

from dqnctl.core.component import Component
from dqnctl.core.rescaling import Standardization, ValueScale
from dqnctl.core.tensors import Losses, Target


class Head(Component):
    """Calling it turns outputs [..., Z] into values [...]."""

    width: int
    """How many numbers the output layer gives for each action."""
    rescaling: ValueScale
    """Between returns and outputs. Ours have it; a head of the user's own works in the env's units."""
    outputs_are_returns = False  # once they are unsquashed, so that new units can be made up for in the output layer
    loss_degree = 0  # the power of the returns' unit that its loss is in

    def outputs(self, features: Tensor, layers: Callable[[Tensor], Tensor]) -> Tensor:
        """From features [..., F] to outputs [..., A, Z]. `layers` are the last hidden layer and the output layer."""
        return layers(features)

    def distribution(self, outputs: Tensor) -> Tensor:
        """The return's distribution [..., Z], in a form whose weighted sums mix the actions."""
        return outputs

    def mean(self, distribution: Tensor) -> Tensor:
        """The value [...], in units of return."""
        return distribution.mean(-1)

    def loss(self, outputs: Tensor, target: Target) -> Losses:
        """Compares the outputs [B, L, Z] of the actions taken with their targets."""
        raise NotImplementedError

    def in_units_of_env(self, loss: Tensor) -> Tensor:
        """For the log, in which a loss should not jump whenever the units of learning are fitted anew."""
        if self.loss_degree and isinstance(self.rescaling, Standardization):
            return loss * self.rescaling.scale**self.loss_degree
        return loss

    def forward(self, outputs: Tensor) -> Tensor:
        return self.mean(self.distribution(outputs))
