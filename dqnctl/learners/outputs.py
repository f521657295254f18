"""A network's outputs on a batch, of transitions or of sequences alike."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from dqnctl.core.tensors import Batch, Observation, RecurrentInput


class Network(Protocol):
    head: Any

    def parameters(self) -> Iterator[nn.Parameter]: ...
    def training_mode(self) -> AbstractContextManager[object]: ...
    def decode(self, features: Tensor, noise: Tensor | None, dtype: torch.dtype) -> Tensor: ...
    def encode(
        self, observation: Observation, recurrent: RecurrentInput | None, noise: Tensor | None, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor | None]: ...


@dataclass
class QOutputs:
    """Each is computed when it is first read. Only those of the present states can carry a gradient."""

    network: Network
    batch: Batch
    noise: Tensor | None
    dtype: torch.dtype
    trains: bool = False

    @property
    def features(self) -> Tensor:
        """[B, L, F]."""
        return self._present(self._unrolled[0]).float()

    @cached_property
    def outputs(self) -> Tensor:
        """[B, L, A, Z]."""
        return self._present(self._unrolled[1])

    @cached_property
    def taken(self) -> Tensor:
        """[B, L, Z]: the outputs for the actions that were taken."""
        return select(self.outputs, self.batch.action)

    @cached_property
    def values(self) -> Tensor:
        """[B, L, A], in units of return."""
        return self.network.head(self.outputs)

    @property
    def next_features(self) -> Tensor:
        return self._at_next_states(0).float()

    @cached_property
    def next_outputs(self) -> Tensor:
        return self._at_next_states(1)

    @cached_property
    def next_distributions(self) -> Tensor:
        """[B, L, A, Z]. A `Target` takes one action's, or a weighted sum of them."""
        return self.network.head.distribution(self.next_outputs)

    @cached_property
    def next_values(self) -> Tensor:
        return self.network.head.mean(self.next_distributions)

    def compute(self) -> None:
        """Runs the pass that gradients are taken of."""
        with self.network.training_mode():
            _ = self.taken

    @cached_property
    def _unrolled(self) -> tuple[Tensor, Tensor]:
        """Sequences are unrolled once, for their states and next states together."""
        recurrent = self._burned_in()
        with torch.set_grad_enabled(self.trains):
            return self._run(self.batch.observation, recurrent)

    @cached_property
    @torch.no_grad()
    def _next_states(self) -> tuple[Tensor, Tensor]:
        return self._run(self.batch.next_observation, None)

    def _run(self, observation: Observation, recurrent: RecurrentInput | None) -> tuple[Tensor, Tensor]:
        features, _ = self.network.encode(observation, recurrent, self.noise, self.dtype)
        return features, self.network.decode(features, self.noise, self.dtype)

    def _present(self, unrolled: Tensor) -> Tensor:
        return unrolled if self.batch.next_index is None else unrolled[:, : self.batch.action.shape[1]]

    def _at_next_states(self, which: int) -> Tensor:
        if (index := self.batch.next_index) is None:
            return self._next_states[which]
        unrolled = self._unrolled[which].detach()
        return unrolled.take_along_dim(index.view(*index.shape, *[1] * (unrolled.ndim - 2)), 1)

    @torch.no_grad()
    def _burned_in(self) -> RecurrentInput | None:
        recurrent, burn_in = self.batch.recurrent, self.batch.burn_in
        if recurrent is None or burn_in is None:
            return recurrent
        _, state = self.network.encode(burn_in.observation, burn_in.recurrent, self.noise, self.dtype)
        assert state is not None
        return recurrent._replace(state=state.where(burn_in.applies.unsqueeze(-1), recurrent.state))


def select(outputs: Tensor, action: Tensor) -> Tensor:
    """From those of all actions [B, L, A, Z] to those of these [B, L] actions [B, L, Z]."""
    index = action.view(*action.shape, 1, 1).expand(-1, -1, 1, outputs.shape[-1])
    return outputs.gather(-2, index).squeeze(-2)


def mix(distributions: Tensor, probabilities: Tensor) -> Tensor:
    """From the actions' distributions [B, L, A, Z] and probabilities [B, L, A] to the state's [B, L, Z]."""
    return (probabilities.unsqueeze(-1) * distributions).sum(-2)
