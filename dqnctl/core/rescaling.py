"""Value rescaling (Pohlen et al. 2018): networks learn h(return), which grows like its square root."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Rescaling:
    """The identity when `epsilon` is None. The textbook forms cancel most of float32's digits near 0; these do not."""

    epsilon: float | None = None

    def squash(self, returns: Tensor) -> Tensor:
        if self.epsilon is None:
            return returns
        return returns / ((returns.abs() + 1).sqrt() + 1) + self.epsilon * returns

    def unsquash(self, squashed: Tensor) -> Tensor:
        if self.epsilon is None:
            return squashed
        b = 1 + 2 * self.epsilon
        root = 2 * squashed / (b + (b * b + 4 * self.epsilon * squashed.abs()).sqrt())
        return root * (root.abs() + 2)
