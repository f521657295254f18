"""What a network's Z outputs for each action mean."""

from torch import Tensor, nn

from dqnctl.core.rescaling import Rescaling


class Head(nn.Module):
    width: int  # Z

    def distribution(self, outputs: Tensor) -> Tensor:
        """The return's distribution [..., Z], in a form whose weighted sums mix the actions."""
        raise NotImplementedError

    def mean(self, distribution: Tensor) -> Tensor:
        """In units of return."""
        raise NotImplementedError

    def forward(self, outputs: Tensor) -> Tensor:
        return self.mean(self.distribution(outputs))


class Quantiles(Head):
    """Equally likely returns. A plain Q-value is the case of one."""

    def __init__(self, count: int, rescaling: Rescaling) -> None:
        super().__init__()
        self.width, self._rescaling = count, rescaling

    def distribution(self, outputs: Tensor) -> Tensor:
        return self._rescaling.unsquash(outputs)

    def mean(self, distribution: Tensor) -> Tensor:
        return distribution.mean(-1) if self.width > 1 else distribution.squeeze(-1)


class Categorical(Head):
    """Logits over fixed returns."""

    returns: Tensor

    def __init__(self, returns: Tensor) -> None:
        super().__init__()
        self.width = len(returns)
        self.register_buffer("returns", returns, persistent=False)

    def distribution(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def mean(self, distribution: Tensor) -> Tensor:
        return (distribution * self.returns).sum(-1)
