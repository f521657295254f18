"""The positions that can be sampled."""

import numpy as np
import torch
from torch import Tensor

from dqnctl.core.tensors import State
from dqnctl.memory.storage import Changes


class ValidIndices:
    """A packed list, so that a uniform draw is one lookup and never has to be redone. `positions[:count]` is valid."""

    def __init__(self, size: int, device: torch.device) -> None:
        self._positions = np.zeros(size, np.int64)
        self._slots = np.full(size, -1)  # where each position stands in the list
        self._count = np.zeros(1, np.int64)
        # On a CPU these share the arrays' memory; elsewhere they are copies, which `mirror` keeps up to date.
        self.positions = torch.from_numpy(self._positions).to(device)
        self.count = torch.from_numpy(self._count).to(device)
        self._views = self._positions.data, self._slots.data, self._count.data  # quicker than arrays, one by one
        self._is_copy = device != torch.device("cpu")
        self._touched: set[int] = set()

    def __len__(self) -> int:
        return self._count.item()

    def track(self, changes: Changes) -> None:
        """The order of the list decides what is drawn, so the changes are made one after another."""
        (positions, slots, counts), count = self._views, len(self)
        touched = self._touched if self._is_copy else set()
        for position, opens in changes:
            slot = slots[position]
            if opens and slot < 0:
                positions[count], slots[position] = position, count
                touched.add(count)
                count += 1
            elif not opens and slot >= 0:  # the list's final entry fills the gap
                count -= 1
                moved = positions[count]
                positions[slot], slots[moved], slots[position] = moved, slot, -1
                touched.add(slot)
        counts[0] = count

    def contains(self, positions: Tensor) -> bool:
        asked = positions.cpu().numpy()
        return bool(((asked >= 0) & (asked < len(self._slots)) & (self._slots.take(asked, mode="clip") >= 0)).all())

    def mirror(self, whole: bool = False) -> None:
        if self._is_copy and (whole or self._touched):
            slots = np.arange(len(self)) if whole else np.fromiter(self._touched, np.int64)
            slots_there, positions = torch.from_numpy(np.stack([slots, self._positions[slots]])).to(self.count.device)
            self.positions[slots_there] = positions
            self.count.fill_(len(self))
        self._touched.clear()

    def sort(self, keys: Tensor) -> None:
        """Orders the list by each position's key, the largest first."""
        count = len(self)
        listed = self.positions[:count]
        listed.copy_(listed[(-keys[listed]).argsort(stable=True)])
        self._positions[:count] = listed.cpu().numpy()
        self._slots[self._positions[:count]] = np.arange(count)

    def state(self) -> State:
        arrays = {"positions": self._positions, "slots": self._slots, "count": self._count}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}
