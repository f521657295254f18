"""Whole returns, for Monte Carlo methods."""

import sys
from collections.abc import Sequence

import torch
from torch import Tensor

from dqnctl.core.spaces import Rows, Spaces
from dqnctl.core.tensors import Batch, State
from dqnctl.errors import RunError
from dqnctl.memory.storage import ReplayStorage


class EpisodeStorage(ReplayStorage):
    """Opens an episode's transitions at its end. Each has its whole return as its reward, and nothing to bootstrap."""

    def __init__(
        self, spaces: Spaces, capacity: int, streams: int, frames: int, gamma: float, device: torch.device, weighs: bool
    ) -> None:
        """With `weighs`, the transition at step t of an episode has the weight gamma ** t."""
        super().__init__(spaces, capacity, streams, frames, 1, gamma, device)
        self._rows_after, self._gamma, self._weighs = sys.maxsize, gamma, weighs
        self._returns = torch.zeros(self.size, device=device)

    def append(self, rows: Rows, streams: Sequence[int], lstm_states: Tensor | None = None) -> dict[int, bool]:
        # The other half is for the episode before, whose last transitions may still wait for a batch.
        if (episode_step := rows["episode_step"].max()) + self._frames > self._depth // 2:
            raise RunError(
                f"An episode has lasted {episode_step:,} steps, and REINFORCE needs room for two in each stream. Raise "
                "memory.capacity, or set env.max_episode_steps."
            )
        changes = super().append(rows, streams)
        if starts := [position for position, opens in changes.items() if opens]:
            self._sum_up(torch.tensor(starts, device=self._returns.device))
        return changes

    def gather(self, starts: Tensor, weight: Tensor) -> Batch:
        episode_step = self._rows.fields["episode_step"][starts]
        batch = super().gather(starts, weight * self._gamma**episode_step if self._weighs else weight)
        returns = self._returns[starts].unsqueeze(1)
        return batch._replace(
            reward=returns, discount=torch.zeros_like(returns), episode_step=episode_step.unsqueeze(1)
        )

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
