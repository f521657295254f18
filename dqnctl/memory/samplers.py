"""Samplers choose positions in the ring, and the weight that each has in the loss."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from dqnctl.core.tensors import State


class Sampler(Protocol):
    def __len__(self) -> int:
        """How many positions can be drawn."""

    def track(self, changes: Mapping[int, bool]) -> None:
        """Takes note of what `Ring.append` returned."""

    def draw(self, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        """Positions [B] and weights [B] for float64 uniforms [B]. Hot."""

    def state(self) -> State: ...


class Uniform:
    """Keeps the drawable positions packed in a list, so that a draw is one lookup and never has to be redone."""

    def __init__(self, size: int, device: torch.device) -> None:
        self._listed = np.zeros(size, np.int64)
        self._slots = np.full(size, -1)  # where each position stands in the list
        self._count = np.zeros(1, np.int64)
        self._mirrored = device != torch.device("cpu")
        # On a CPU these share the arrays' memory; elsewhere `track` keeps them up to date.
        self._device_listed = torch.from_numpy(self._listed).to(device)
        self._device_count = torch.from_numpy(self._count).to(device)

    def __len__(self) -> int:
        return self._count.item()

    def track(self, changes: Mapping[int, bool]) -> None:
        listed, slots, count, touched = self._listed, self._slots, len(self), []
        for position, drawable in changes.items():
            slot = slots.item(position)
            if drawable and slot < 0:
                listed[count], slots[position] = position, count
                touched.append(count)
                count += 1
            elif not drawable and slot >= 0:  # the list's final entry fills the gap
                count -= 1
                moved = listed.item(count)
                listed[slot], slots[moved], slots[position] = moved, slot, -1
                touched.append(slot)
        self._count[0] = count
        if self._mirrored:
            self._device_listed[touched] = torch.from_numpy(listed[touched]).to(self._device_listed.device)
            self._device_count.fill_(count)

    def draw(self, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        positions = self._device_listed[(uniforms * self._device_count).long()]
        return positions, torch.ones_like(uniforms, dtype=torch.float32)

    def state(self) -> State:
        host = {"listed": self._listed, "slots": self._slots, "count": self._count}
        mirrors = {"device_listed": self._device_listed, "device_count": self._device_count}
        return {name: torch.from_numpy(array) for name, array in host.items()} | mirrors
