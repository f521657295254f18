"""Runs a traceable function on the fastest backend that works.

The backends rest on private parts of torch. So each is imported only when it is tried, and is checked against eager
code at its first call. One that fails gives way to the next, and eager code always comes last.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from dqnctl.backends.traceable import Traceable, tensors_in

Backend = Literal["compiled", "graph"]

# Compiled code rounds differently, which flips the sign of an optimiser's first step for some weights. What a broken
# backend gives is off by far more than this share of the change.
COMPILED_TOLERANCE = 0.5


def nothing(*_: object) -> None:
    pass


@dataclass
class Accelerated:
    function: Traceable
    examples: Sequence[Any]  # arguments like those to come
    backends: list[Backend]  # those still to try, the fastest first
    device: torch.device
    state: Callable[[], Mapping[str, Tensor]]  # all that the function changes
    on_failure: Callable[[Backend, str], None] = nothing
    then: Callable[[], None] = nothing  # is traceable too and follows each call, but is not compiled

    def __post_init__(self) -> None:
        self._candidate = self._build_next()
        self.call: Traceable = self._first_call

    def _eager(self, *arguments: Any) -> Any:
        return self._followed(self.function)(
            *(arguments if self.device.type == "cpu" else _moved(arguments, self.device))
        )

    def _followed(self, function: Traceable) -> Traceable:
        def both(*arguments: Any) -> Any:
            result = function(*arguments)
            self.then()
            return result

        return function if self.then is nothing else both

    def _build_next(self) -> tuple[Traceable, int] | None:
        """The function on the first backend that can be built, and the calls that it takes to set itself up."""
        while self.backends:
            try:
                return self._build(self.backends[0])
            except Exception as error:  # a missing compiler, header or private name; each fails in its own way
                self._give_up(error)
        return None

    def _build(self, backend: Backend) -> tuple[Traceable, int]:
        function = self.function
        if backend == "compiled":
            from dqnctl.backends.inductor import traced

            function = traced(function, *_moved(self.examples, self.device), compile=True)
        if self.device.type == "cuda":
            from dqnctl.backends.cuda_graph import CudaGraph

            return CudaGraph(self._followed(function), self.device), CudaGraph.EAGER_CALLS + 1
        if backend == "compiled":
            return self._followed(function), 0
        from dqnctl.backends.cpu_graph import CpuGraph

        return CpuGraph(self._followed(function)), 1

    def _first_call(self, *arguments: Any) -> Any:
        """Eager code runs first, so that a mistake in the function itself is raised as it is."""
        if not self._candidate:
            self.call = self._eager
            return self._eager(*arguments)
        live, generator = [tensor.detach() for tensor in self.state().values()], torch.get_rng_state()
        before = [tensor.clone() for tensor in live]

        def rewound(function: Traceable, arguments: Sequence[Any]) -> Any:
            for tensor, earlier in zip(live, before, strict=True):
                tensor.copy_(earlier)
            torch.set_rng_state(generator)
            self.then()
            return function(*arguments)

        result = self._eager(*arguments)
        expected = [tensor.clone() for tensor in (*live, *tensors_in(result))]
        while self._candidate:
            function, set_up_calls = self._candidate
            try:
                for _ in range(set_up_calls):
                    rewound(function, self.examples)
                result = rewound(function, arguments)
                _compare([*live, *tensors_in(result)], expected, before, exact=self.backends[0] == "graph")
            except Exception as error:
                self._give_up(error)
                self._candidate = self._build_next()
            else:
                self.call = function
                return result
        return rewound(self._first_call, arguments)

    def _give_up(self, error: BaseException) -> None:
        self.on_failure(self.backends.pop(0), cause_of(error))


def cause_of(error: BaseException) -> str:
    """The innermost exception in one line. Of a C++ compiler's output, that is its first error."""
    while inner := error.__cause__ or getattr(error, "inner_exception", None):
        error = inner
    lines = str(error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {next((line for line in lines if 'error: ' in line), lines[0]).strip()[-300:]}"


def _compare(found: list[Tensor], expected: list[Tensor], before: list[Tensor], exact: bool) -> None:
    starts = [*before, *(torch.zeros_like(result) for result in expected[len(before) :])]
    triples = list(zip(found, expected, starts, strict=True))
    if exact:
        agrees = all(ours.allclose(eager, 0, 0, equal_nan=True) for ours, eager, _ in triples)
    else:  # whole numbers, such as the better of two nearly equal actions, may differ by any amount
        floats = [[x.float().nan_to_num() for x in triple] for triple in triples if triple[0].is_floating_point()]
        error = sum(ours.dist(eager).item() for ours, eager, _ in floats)
        agrees = error <= COMPILED_TOLERANCE * sum(eager.dist(start).item() for _, eager, start in floats)
    if not agrees:
        raise ArithmeticError("its first result differs from that of eager code")


def _moved(tree: Any, device: torch.device) -> Any:
    """Where there is a GPU, a function's arguments may still be in host memory."""
    if isinstance(tree, tuple | list):
        moved = [_moved(branch, device) for branch in tree]
        return type(tree)(*moved) if hasattr(tree, "_fields") else moved
    return tree if tree is None else tree.to(device)
