"""Runs a bandit rule in every state, on statistics that it keeps for each state and action."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dqnctl.core.spaces import Rows
from dqnctl.core.tensors import Observation, State
from dqnctl.errors import RunError
from dqnctl.policies.indices import ActionStats, Rule
from dqnctl.policies.rules import Policy, best_of_equals

UNIT = 2**24  # sums are whole multiples of 1 / UNIT, and so the same in whatever order a device adds


class SimHash:
    """Gives observations that point the same way the same code (Charikar 2002; Tang et al. 2017)."""

    def __init__(self, size: int, bits: int, seed: int, device: torch.device) -> None:
        self.count = 2**bits
        self._planes = torch.from_numpy(np.random.default_rng(seed).standard_normal((size, bits), np.float32)).to(
            device
        )
        self._digits = 2 ** torch.arange(bits, device=device)

    def __call__(self, observation: Observation) -> Tensor:
        parts = [part.flatten(2).float() for part in observation]
        # Pixels are never negative, so images as they are would all point much the same way.
        parts = [
            (part - part.mean(-1, keepdim=True)) / 255 if given.dtype == torch.uint8 else part
            for part, given in zip(parts, observation, strict=True)
        ]
        return ((torch.cat(parts, -1) @ self._planes > 0) * self._digits).sum(-1)


class Counting(Policy):
    """With `reward_range`, the statistics are of rewards. Without, they are of the network's values, scaled."""

    observes = True

    def __init__(
        self,
        rule: Rule,
        key_of: Callable[[Observation], Tensor],
        shape: tuple[int, int],
        streams: int,
        reward_range: tuple[float, float] | None,
        device: torch.device,
    ) -> None:
        """`shape` is the number of keys and of actions."""
        self._rule, self._key_of, self._reward_range = rule, key_of, reward_range
        self.uniforms_per_action = 1 + rule.uniforms
        self._sums = torch.zeros(*shape, 3, dtype=torch.int64, device=device)  # of 1, the samples and their squares
        self._key = torch.zeros(streams, dtype=torch.int64, device=device)
        self._chosen, self._value = torch.zeros_like(self._key), torch.zeros(streams, device=device)

    def check(self, rows: Rows) -> None:
        if self._reward_range and self._rule.bounded:
            low, high = np.array(self._reward_range, np.float32).tolist()  # rounded as the rewards are
            for reward in rows["reward"][rows["episode_step"] > 0].tolist():
                if not low <= reward <= high:
                    raise RunError(f"A reward of {reward:g} lies outside policy.reward_range, [{low:g}, {high:g}].")

    def observe(self, observation: Observation, reward: Tensor, running: Tensor, uniforms: Tensor) -> None:
        sample = self._value
        if self._reward_range:
            low, high = self._reward_range
            sample = (reward - low) / (high - low)
            sample = (uniforms[:, 0] < sample).float() if self._rule.binary else sample
        square = sample.square().clamp(max=1)  # only the bounded rules read it
        sums = (torch.stack([torch.ones_like(sample), sample, square], -1) * UNIT).round().long()
        self._sums.view(-1, 3).index_add_(0, self._chosen, sums * running.unsqueeze(-1))
        self._key.copy_(self._key_of(observation).squeeze(1))

    def __call__(self, values: Tensor, mask: Tensor | None, uniforms: Tensor) -> Tensor:
        count, total, squares = (self._sums[self._key] / UNIT).unbind(-1)
        mean = total / count.clamp(min=1)
        variance = (squares / count.clamp(min=1) - mean.square()).clamp(min=0)
        seen = ActionStats(count, mean if self._reward_range else scaled(values, mask), variance)
        draws = uniforms[:, 1 + values.shape[1] :].view(*values.shape, self._rule.uniforms)
        return best_of_equals(self._rule.index(seen, draws), mask, uniforms)

    def chose(self, actions: Tensor, values: Tensor, mask: Tensor | None) -> None:
        self._chosen.copy_(self._key * values.shape[1] + actions)
        if not self._reward_range:
            self._value.copy_(scaled(values, mask).gather(1, actions.unsqueeze(1)).squeeze(1))

    def state(self) -> State:
        return {"sums": self._sums, "chosen": self._chosen, "value": self._value}


def scaled(values: Tensor, mask: Tensor | None) -> Tensor:
    """Each state's values, from 0 for its worst legal action to 1 for its best. Equal ones are all a half."""
    low = (values if mask is None else values.where(mask, torch.inf)).amin(-1, keepdim=True)
    high = (values if mask is None else values.where(mask, -torch.inf)).amax(-1, keepdim=True)
    return ((values - low) / (high - low)).where(high > low, 0.5).clamp(0, 1)
