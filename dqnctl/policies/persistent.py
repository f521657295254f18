"""The rules that keep to a random choice for many steps, and so find rewards that come late."""

import torch
from torch import Tensor

from dqnctl.core.tensors import Observation, State, best_legal
from dqnctl.policies.rules import EpsilonGreedy, Policy, Values


class EpsilonZGreedy(Policy):
    """Repeats each random action, for at least k steps with a probability of 1 / k (Dabney et al. 2021)."""

    observes = True

    def __init__(self, rule: EpsilonGreedy, max_repeat: int, streams: int, device: torch.device) -> None:
        self._rule, self._max_repeat = rule, max_repeat
        self._left = torch.zeros(streams, 1, device=device)  # steps for which the action goes on
        self._action = torch.zeros(streams, 1, dtype=torch.int64, device=device)

    def observe(self, observation: Observation, reward: Tensor, running: Tensor, uniforms: Tensor) -> None:
        self._left.mul_(running.unsqueeze(1))

    def __call__(self, values: Tensor, mask: Tensor | None, uniforms: Tensor) -> Tensor:
        repeats = self._left > 0 if mask is None else (self._left > 0) & mask.gather(1, self._action)
        # Given that a draw is below epsilon, their ratio is another uniform number. Otherwise the length is 0.
        lengths = (self._rule.epsilon / uniforms[:, :1].clamp(min=1e-9)).floor().clamp(max=self._max_repeat)
        self._left.copy_(self._left.where(repeats, lengths) - 1)
        self._action.copy_(self._action.where(repeats, self._rule(values, mask, uniforms).unsqueeze(1)))
        return self._action.squeeze(1).clone()

    def state(self) -> State:
        return {"left": self._left, "action": self._action}


class Bootstrapped(Policy):
    """Follows one member of an ensemble for each episode (Osband et al. 2016)."""

    observes = True

    def __init__(self, members: int, streams: int, device: torch.device) -> None:
        self._members, self._member = members, torch.zeros(streams, dtype=torch.int64, device=device)

    def observe(self, observation: Observation, reward: Tensor, running: Tensor, uniforms: Tensor) -> None:
        self._member.copy_(self._member.where(running, (uniforms[:, 0] * self._members).long()))

    def values(self, head: Values, outputs: Tensor) -> Tensor:
        return head(outputs.take_along_dim(self._member.view(-1, 1, 1), -1))

    def __call__(self, values: Tensor, mask: Tensor | None, uniforms: Tensor) -> Tensor:
        return best_legal(values, mask)

    def state(self) -> State:
        return {"member": self._member}
