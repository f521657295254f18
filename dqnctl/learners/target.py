"""The network that values the next state."""

from copy import deepcopy
from typing import Any

from torch import Tensor, nn

from dqnctl.core.schedule import multiples
from dqnctl.core.tensors import State
from dqnctl.learners.flat import Follower, share_one_vector


class TargetNetwork:
    """This one never changes its network, and so suits the online network itself."""

    def __init__(self, network: Any) -> None:
        self.network = network

    def after_update(self) -> None:
        """Must be traceable."""

    def after_steps(self, before: int, now: int) -> None:
        pass

    def state(self) -> State:
        return {}


class HardTarget(TargetNetwork):
    def __init__(self, online: nn.Module, every: int) -> None:
        super().__init__(deepcopy(online).requires_grad_(False))
        self._copy, self._every = Follower(self.state().values(), online.state_dict().values()), every

    def after_steps(self, before: int, now: int) -> None:
        if multiples(self._every, before, now):
            self._copy()

    def state(self) -> State:
        return self.network.state_dict()


class SoftTarget(TargetNetwork):
    def __init__(self, online: nn.Module, online_weights: Tensor, tau: float) -> None:
        super().__init__(deepcopy(online))
        self._weights, self._tau = share_one_vector(self.network), tau
        self._online_weights = online_weights[: len(self._weights)]  # the rest belong to loss terms
        self.network.requires_grad_(False)
        buffers = {name: buffer for name, buffer in online.named_buffers() if name in self.state()}
        self._copy_buffers = Follower(map(self.state().__getitem__, buffers), buffers.values())

    def after_update(self) -> None:
        self._weights.lerp_(self._online_weights, self._tau)
        self._copy_buffers()

    def state(self) -> State:
        return self.network.state_dict()
