"""Fits a network's units to the experience so far, so that those of the env do not matter."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from dqnctl.core.rescaling import Standardization
from dqnctl.core.returns import monte_carlo_returns
from dqnctl.core.schedule import ScheduledValue
from dqnctl.core.spaces import Rows, Spaces
from dqnctl.core.tensors import State
from dqnctl.memory.storage import ReplayStorage
from dqnctl.networks.network import Network

GROWTH = 1.2  # of the step count from one fit to the next
RATE = 0.5  # at the highest learning rate; the network cannot follow a change once that has run down
OBSERVED_VALUES, MIN_OBSERVATIONS, MAX_OBSERVATIONS = 500_000, 64, 4096  # in one fit
REWARDS = 100_000  # in one fit
REACH = 8  # scales from the offset within which all values should lie


class Normalizer:
    """It works between updates and from the replay buffer, which keeps the env's own values, so it costs nothing."""

    def __init__(
        self,
        networks: Sequence[Network],
        storage: ReplayStorage,
        spaces: Spaces,
        gamma: ScheduledValue,
        lr: ScheduledValue,
    ) -> None:
        """The online network comes first, and then any target."""
        self._networks, self._storage, self._spaces, self._gamma, self._lr = networks, storage, spaces, gamma, lr
        self._standardizes = isinstance(getattr(networks[0].head, "rescaling", None), Standardization)
        self._next_step, self._largest_reward = np.zeros(1), np.zeros(1)

    def see(self, rows: Rows) -> None:
        """A reward far larger than any before calls for a fit at once."""
        if self._standardizes and len(rows) and (reward := np.abs(rows["reward"]).max()) > 2 * self._largest_reward[0]:
            self._next_step[0], self._largest_reward[0] = 0, reward

    def before_updates(self, step: int) -> None:
        if step < self._next_step[0]:
            return
        self._next_step[0] = GROWTH * step
        rate = RATE * self._lr.share_of_highest
        self._fit_observations(step, rate)
        if self._standardizes:
            self._fit_returns(rate)

    def state(self) -> State:
        return {
            "next_step": torch.from_numpy(self._next_step),
            "largest_reward": torch.from_numpy(self._largest_reward),
        }

    def _fit_observations(self, step: int, rate: float) -> None:
        """A target network keeps its own statistics, which go with its weights, unless it has none yet."""
        storage, (online, *targets) = self._storage, self._networks
        for index, (name, part) in enumerate(zip(self._spaces.input_fields, self._spaces.inputs, strict=True)):
            if scaler := (encoder := online.encoders[index]).scaler:
                count = min(MAX_OBSERVATIONS, max(MIN_OBSERVATIONS, OBSERVED_VALUES // math.prod(part.shape)))
                stride = _prime_from(min(step, storage.size) / count)  # which no episode length resonates with
                samples = storage.latest(name, storage.depth, stride).flatten(0, 1).to(scaler.center.device)
                samples = encoder.features(samples.unsqueeze(1)).flatten(0, -2)
                scaler.fit(samples, rate)
                for target in targets:
                    target.encoders[index].scaler.fit(samples, 0)

    def _fit_returns(self, rate: float) -> None:
        units = cast(Standardization, self._networks[0].head.rescaling)
        if not (fitted := self._statistics()):
            return
        (offset, scale, reach), old_offset, old_scale = fitted, units.offset.item(), units.scale.item()
        is_first = (old_offset, old_scale) == (0, 1)  # the outputs have no units yet that would be worth keeping
        if not is_first and abs(offset - old_offset) + reach < 2 * REACH * old_scale:
            offset, scale = old_offset + rate * (offset - old_offset), old_scale * (scale / old_scale) ** rate
        for network in self._networks:
            if network.head.outputs_are_returns and not is_first:
                network.shift_outputs(old_scale / scale, (old_offset - offset) / scale)
            cast(Standardization, network.head.rescaling).set(offset, scale)

    def _statistics(self) -> tuple[float, float, float] | None:
        """The mean of the discounted returns, a scale for them, and how far from the mean they reach."""
        storage = self._storage
        steps = max(2, REWARDS * storage.depth // storage.size)
        reward, terminal, episode_step = (
            storage.latest(name, steps) for name in ("reward", "terminal", "episode_step")
        )
        is_step = episode_step > 0  # an episode's first row has no reward, and is passed over
        reward, discount = reward.double(), torch.where(is_step, self._gamma.value * ~terminal, 1.0).double()
        if not reward.any():
            return None
        # Returns run on across truncations. After the newest row they go on as they do on average.
        horizon = 1 / max(1 - discount[is_step].mean().item(), 1e-4)
        earned = reward[is_step]
        reward[:, -1] += discount[:, -1] * horizon * earned.mean()
        returns: Tensor = monte_carlo_returns(reward, discount)[is_step]
        mean = returns.mean().item()
        # Values can lie far beyond the returns of poor play, by about a reward's spread at every step.
        reach = max((returns - mean).abs().max().item(), horizon * earned.std(correction=0).item())
        scale = max(returns.std(correction=0).item(), reach / REACH, earned.square().mean().sqrt().item())
        return mean, scale, reach


def _prime_from(least: float) -> int:
    number = max(1, math.ceil(least))
    while any(number % divisor == 0 for divisor in range(2, math.isqrt(number) + 1)):
        number += 1
    return number
