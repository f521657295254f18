"""A network's outputs on a batch, of transitions or of sequences alike."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from dqnctl.core.tensors import Batch, Observation, RecurrentInput


class Head(Protocol):
    """Reads a network's outputs [..., Z]. Calling it gives their mean."""

    def __call__(self, outputs: Tensor, /) -> Tensor: ...
    def distribution(self, outputs: Tensor) -> Tensor: ...
    def mean(self, distribution: Tensor) -> Tensor: ...


class Network(Protocol):
    def training_mode(self) -> AbstractContextManager[object]: ...
    def unroll(
        self, observation: Observation, recurrent: RecurrentInput | None, noise: Tensor | None, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor | None]: ...


@dataclass
class QOutputs:
    """Gives outputs [B, L, A, Z] on demand. Sequences are unrolled once, for their states and next states together."""

    network: Network
    batch: Batch
    noise: Tensor | None
    dtype: torch.dtype
    _unrolled: Tensor | None = None

    def now(self) -> Tensor:
        return self._whole() if self.batch.next_index is None else self._whole()[:, : self.batch.action.shape[1]]

    def next(self) -> Tensor:
        if self.batch.next_index is None:
            return self.network.unroll(self.batch.next_observation, None, self.noise, self.dtype)[0]
        return self._whole().take_along_dim(self.batch.next_index[..., None, None], 1)

    def _whole(self) -> Tensor:
        if self._unrolled is None:
            self._unrolled, _ = self.network.unroll(self.batch.observation, self._warmed_up(), self.noise, self.dtype)
        return self._unrolled

    @torch.no_grad()
    def _warmed_up(self) -> RecurrentInput | None:
        recurrent, burn_in = self.batch.recurrent, self.batch.burn_in
        if recurrent is None or burn_in is None:
            return recurrent
        _, state = self.network.unroll(burn_in.observation, burn_in.recurrent, self.noise, self.dtype)
        assert state is not None
        return recurrent._replace(state=state.where(burn_in.applies.unsqueeze(-1), recurrent.state))


def taken(outputs: Tensor, action: Tensor) -> Tensor:
    """[B, L, A, Z] to [B, L, Z]."""
    index = action.view(*action.shape, 1, 1).expand(-1, -1, 1, outputs.shape[-1])
    return outputs.gather(-2, index).squeeze(-2)
