"""Random numbers as an input, so that eager, compiled and captured code all see the same ones."""

import numpy as np
import torch
from torch import Tensor

from dqnctl.core.seeds import derive_seed
from dqnctl.core.tensors import State, nested

BLOCK_NUMBERS = 1 << 16


class RandomStream:
    """An endless series of tensors, uniform in [0, 1) or standard normal. Its whole state is the number of draws."""

    def __init__(
        self, seed: int, purpose: str, size: int, device: torch.device, dtype: type = np.float32, normal: bool = False
    ) -> None:
        self._seed = derive_seed(seed, purpose)
        self._shape = (max(1, min(1024, BLOCK_NUMBERS // size)), size)
        self._device, self._dtype, self._normal = device, dtype, normal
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
        generator = np.random.default_rng([self._seed, block])
        numbers = (generator.standard_normal if self._normal else generator.random)(self._shape, self._dtype)
        self._block_index, self._block = block, torch.from_numpy(numbers).to(self._device).unbind()


class RandomStreams:
    """The random arguments of a traceable function."""

    def __init__(self, *streams: RandomStream) -> None:
        self._streams = streams

    def example(self) -> list[Tensor]:
        return [stream.example() for stream in self._streams]

    def next(self) -> list[Tensor]:
        return [stream.next() for stream in self._streams]

    def state(self) -> State:
        return nested(**{str(index): stream.state() for index, stream in enumerate(self._streams)})
