"""Whole returns, for Monte Carlo methods."""

import sys
from collections.abc import Sequence

import torch
from torch import Tensor

from dqnctl.core.spaces import Rows, Spaces
from dqnctl.core.tensors import Batch, State
from dqnctl.errors import RunError
from dqnctl.memory.ring import Ring


class ReturnRing(Ring):
    """Opens an episode's transitions at its end. Each has its whole return as its reward, and nothing to bootstrap."""

    def __init__(
        self, spaces: Spaces, capacity: int, streams: int, frames: int, gamma: float, device: torch.device, weighs: bool
    ) -> None:
        """With `weighs`, the transition at step t of an episode has the weight gamma ** t."""
        super().__init__(spaces, capacity, streams, frames, 1, gamma, device)
        self._rows_after, self._gamma, self._weighs = sys.maxsize, gamma, weighs
        self._returns = torch.zeros(self.size, device=device)

    def append(self, rows: Rows, streams: Sequence[int], lstm_states: Tensor | None = None) -> dict[int, bool]:
        # The other half of the ring is for the episode before, whose last transitions may still wait for a batch.
        if (age := rows["age"].max()) + self._frames > self._depth // 2:
            raise RunError(
                f"An episode has lasted {age:,} steps, and REINFORCE needs room for two in each stream. Raise "
                "memory.capacity, or set env.max_episode_steps."
            )
        changes = super().append(rows, streams)
        if starts := [position for position, opens in changes.items() if opens]:
            self._sum_up(torch.tensor(starts, device=self._returns.device))
        return changes

    def gather(self, starts: Tensor, weight: Tensor) -> Batch:
        age = self._rows.fields["age"][starts]
        batch = super().gather(starts, weight * self._gamma**age if self._weighs else weight)
        returns = self._returns[starts].unsqueeze(1)
        return batch._replace(reward=returns, discount=torch.zeros_like(returns), age=age.unsqueeze(1))

    def state(self) -> State:
        return super().state() | {"returns": self._returns}

    def _sum_up(self, starts: Tensor) -> None:
        """`starts` are those of whole episodes, each in order."""
        fields, following = self._rows.fields, (starts + self._streams) % self.size
        rewards, stops = fields["reward"][following], fields["terminal"][following] | fields["last"][following]
        returns = [0.0]
        for reward, stop in zip(reversed(rewards.tolist()), reversed(stops.tolist()), strict=True):
            returns.append(reward if stop else reward + self._gamma * returns[-1])
        self._returns[starts] = self._returns.new_tensor(returns[:0:-1])
