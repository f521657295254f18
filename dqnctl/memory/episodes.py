"""The buffer of Monte Carlo methods."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from dqnctl.core.returns import monte_carlo_returns, n_step_returns
from dqnctl.core.schedule import ScheduledValue
from dqnctl.core.spaces import Rows
from dqnctl.core.tensors import Batch, State
from dqnctl.errors import RunError
from dqnctl.memory.rollout import RolloutBuffer
from dqnctl.memory.storage import Changes, Positions, ReplayStorage


class EpisodeBuffer(RolloutBuffer):
    """Hands an episode's transitions out at its end. Each has its whole return as its reward, and no discount."""

    def __init__(self, storage: ReplayStorage, gamma: ScheduledValue, batch_size: int, frames: int, weighs: bool):
        """With `weighs`, the transition at step t of an episode has the weight gamma ** t."""
        super().__init__(storage, partial(n_step_returns, gamma=gamma.tensor), batch_size, gamma.tensor.device)
        self._gamma, self._weighs = gamma, weighs
        self._returns = gamma.tensor.new_zeros(storage.size)
        # The other half is for the episode before, whose last transitions may still wait for a batch.
        self._longest = storage.depth // 2 - frames

    def append(self, rows: Rows, streams: Positions, lstm_states: Tensor | None = None) -> None:
        if (steps := rows["episode_step"].max()) > self._longest:
            raise RunError(
                f"An episode has lasted {steps:,} steps, and Monte Carlo returns need room for two in each stream. "
                "Raise memory.capacity, or set env.max_episode_steps."
            )
        self._sum_up(rows, self.storage.append(rows, streams))

    def break_off(self, stream: int) -> None:
        if ending := self.storage.break_off(stream):
            self._sum_up(*ending)

    def _batch_at(self, starts: Tensor, weights: Tensor) -> Batch:
        batch = super()._batch_at(starts, weights)
        returns, steps = self._returns[starts].unsqueeze(1), self.storage.column("episode_step")[starts].unsqueeze(1)
        weight = self._gamma.tensor**steps if self._weighs else batch.weight
        return batch._replace(reward=returns, discount=torch.zeros_like(returns), weight=weight, episode_step=steps)

    def state(self) -> State:
        return super().state() | {"ring.returns": self._returns}

    def _track(self, changes: Changes) -> None:
        """A transition waits for its episode's end."""

    def _sum_up(self, rows: Rows, positions: Positions) -> None:
        storage, ends = self.storage, rows["last"]
        for end, length in zip(positions[ends], rows["episode_step"][ends], strict=True):
            starts = (end - np.arange(length, 0, -1) * (storage.size // storage.depth)) % storage.size
            places = torch.from_numpy(starts).to(self._returns.device)
            reward, terminal, _ = (field.squeeze(-1) for field in storage.window(places))
            self._returns[places] = monte_carlo_returns(
                reward.double(), self._gamma.value * (~terminal).double()
            ).float()
            self._enqueue(starts.tolist())
