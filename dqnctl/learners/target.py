"""The network that values the next state."""

from copy import deepcopy

from torch import Tensor, nn

from dqnctl.core.schedule import multiples
from dqnctl.core.tensors import State
from dqnctl.learners.flat import share_one_vector


class Target:
    """Copied `every` so many steps, moved by `tau` after each update or, with neither, the online network itself."""

    def __init__(self, online: nn.Module, weights: Tensor, every: int | None = None, tau: float | None = None) -> None:
        self._online_weights, self._every, self._tau = weights, every, tau
        self.network = deepcopy(online).requires_grad_(False) if every or tau else online
        self._weights = share_one_vector(self.network) if every or tau else weights

    def after_update(self) -> None:
        """Hot."""
        if self._tau:
            self._weights.lerp_(self._online_weights, self._tau)

    def after_steps(self, before: int, now: int) -> None:
        if self._every and multiples(self._every, before, now):
            self._weights.copy_(self._online_weights)

    def state(self) -> State:
        return {} if self._weights is self._online_weights else {"weights": self._weights}
