"""The tensors that pass between the parts.

Shapes use these letters throughout: B batch, L sequence length (1 for plain transitions), S streams,
K stacked frames, A actions, Z outputs per action, F features, N steps ahead, U units of the LSTM.
"""

from typing import NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dqnctl.core.spaces import Rows

T = TypeVar("T")

Observation = list[Tensor]
"""One tensor [..., K, *shape] for each `Input`, oldest frame first."""

State = dict[str, Tensor]
"""The live tensors that make up a part's state. Reading them exports it; copying into them restores it."""


class RecurrentInput(NamedTuple):
    """What an LSTM takes beside the observations."""

    state: Tensor  # [B, 2, U]: hidden and cell, from before the first observation
    action: Tensor  # [B, L]: the one that led to each observation, or -1 at an episode's start
    reward: Tensor  # [B, L]: for that action


class BurnIn(NamedTuple):
    """The steps before a sequence, which bring a stale state up to date."""

    observation: Observation
    recurrent: RecurrentInput
    applies: Tensor  # [B, 1]; false where the episode has too few of them


class Batch(NamedTuple):
    """Transitions, each field [B, L, ...]. The target is `reward + discount * value(next_observation)`.

    In sequences, `observation` and `recurrent` run on for n more steps, and `next_index` points into them instead.
    """

    observation: Observation
    mask: Tensor | None  # None when the env has none
    action: Tensor
    reward: Tensor
    discount: Tensor
    next_observation: Observation
    next_mask: Tensor | None
    weight: Tensor  # of each transition in the loss; 0 for padding
    next_action: Tensor | None = None  # the one that was then chosen
    episode_step: Tensor | None = None  # steps since the episode began; only beside whole returns
    next_index: Tensor | None = None
    recurrent: RecurrentInput | None = None
    burn_in: BurnIn | None = None


class Target(NamedTuple):
    """What a transition's return should be: `reward + discount * return`, for a return from `distribution`."""

    reward: Tensor  # [B, L]
    discount: Tensor  # [B, L]
    distribution: Tensor  # [B, L, Z], as the head's `distribution` gives it

    def returns(self, following: Tensor | None = None) -> Tensor:
        """[B, L, Z]: where these returns of the next state lead. By default they are the `distribution` itself."""
        following = self.distribution if following is None else following
        return self.reward[..., None].addcmul(self.discount[..., None], following)


class Losses(NamedTuple):
    losses: Tensor  # [B, L]
    errors: Tensor  # [B, L], which prioritised replay goes by


def nested(**parts: dict[str, T]) -> dict[str, T]:
    return {f"{part}.{name}": value for part, values in parts.items() for name, value in values.items()}


def best_legal(values: Tensor, mask: Tensor | None) -> Tensor:
    """The index of the largest value that the mask allows."""
    return (values if mask is None else values.where(mask, -torch.inf)).argmax(-1)


def softmax_logits(values: Tensor, temperature: float | Tensor, mask: Tensor | None) -> Tensor:
    logits = values / temperature
    # Not minus infinity: a terminal state may have no legal action, and its softmax must not be NaN.
    return logits if mask is None else logits.where(mask, torch.finfo(logits.dtype).min)


class DeviceRows:
    """Rows packed as bytes on a device: one copy writes whole rows, and each field is a typed view."""

    def __init__(self, row: np.dtype[np.void], count: int, device: torch.device) -> None:
        # NumPy's zeros take up memory only once they are written to.
        self._on_host = np.zeros(count, row) if device.type == "cpu" else None
        self.bytes = (
            torch.zeros(count, row.itemsize, dtype=torch.uint8, device=device)
            if self._on_host is None
            else _packed(self._on_host)
        )
        self._host_bytes = self.bytes.numpy().data.cast("B") if device.type == "cpu" else memoryview(b"")
        self.fields: dict[str, Tensor] = {}
        for name, (dtype, start, *_) in (row.fields or {}).items():
            column = self.bytes[:, start : start + dtype.itemsize].view(getattr(torch, dtype.base.name))
            self.fields[name] = column.view(count, *dtype.shape)

    def fill(self, rows: Rows) -> None:
        if self._on_host is not None:  # NumPy's calls cost a fifth of torch's
            self._host_bytes[:] = rows.tobytes()
        else:
            self.bytes.copy_(_packed(rows))

    def write(self, rows: Rows, positions: NDArray[np.int64]) -> None:
        if self._on_host is not None:
            self._on_host.put(positions, rows)
        else:
            device = self.bytes.device
            self.bytes.index_copy_(0, torch.from_numpy(positions).to(device), _packed(rows).to(device))


def _packed(rows: Rows) -> Tensor:
    return torch.from_numpy(rows.view(np.uint8).reshape(len(rows), -1))
