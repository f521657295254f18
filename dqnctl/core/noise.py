"""Random numbers as an input, so that eager, compiled and captured code all see the same ones."""

import numpy as np
import torch
from torch import Tensor

from dqnctl.core.seeds import derive_seed
from dqnctl.core.tensors import State

BLOCK_NUMBERS = 1 << 16


class Noise:
    """An endless series of uniform tensors in [0, 1). Its whole state is the number of draws so far."""

    def __init__(self, seed: int, purpose: str, size: int, device: torch.device, dtype: type = np.float32) -> None:
        self._seed = derive_seed(seed, purpose)
        self._shape = (max(1, min(1024, BLOCK_NUMBERS // max(size, 1))), size)
        self._device, self._dtype = device, dtype
        self._draws = np.zeros(1, np.int64)
        self._fill(0)

    def example(self) -> Tensor:
        """A tensor like the ones to come, which uses up no draw."""
        return self._block[0].clone()

    def next(self) -> Tensor:
        draws = self._draws.item()
        self._draws[0] = draws + 1
        block, index = divmod(draws, self._shape[0])
        if block != self._block_index:
            self._fill(block)
        return self._block[index]

    def state(self) -> State:
        return {"draws": torch.from_numpy(self._draws)}

    def _fill(self, block: int) -> None:
        numbers = np.random.default_rng([self._seed, block]).random(self._shape, self._dtype)
        self._block_index, self._block = block, torch.from_numpy(numbers).to(self._device).unbind()
