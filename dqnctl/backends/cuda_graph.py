"""Captures a function as a CUDA graph."""

from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from dqnctl.backends.traceable import Traceable, tensors_in


class CudaGraph:
    """Replays all of a function's kernels in one launch. Each call overwrites the result of the one before."""

    EAGER_CALLS = 3  # cuBLAS and cuDNN set themselves up in the first calls, which a capture does not allow

    def __init__(self, function: Traceable, device: torch.device) -> None:
        self._function, self._device = function, device
        self._stream, self._graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
        self._calls = 0

    def __call__(self, *arguments: Any) -> Any:
        if not self._calls:
            self._inputs = pytree.tree_map_only(Tensor, lambda x: torch.empty_like(x, device=self._device), arguments)
            self._slots = tensors_in(self._inputs)
        for slot, argument in zip(self._slots, tensors_in(arguments), strict=True):
            slot.copy_(argument)
        self._calls += 1
        if self._calls <= self.EAGER_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                result = self._function(*self._inputs)
            torch.cuda.current_stream().wait_stream(self._stream)
            return result
        if self._calls == self.EAGER_CALLS + 1:
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._result = self._function(*self._inputs)
        self._graph.replay()
        return self._result
