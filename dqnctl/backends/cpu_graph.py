"""A CPU's counterpart of a CUDA graph, which needs no compiler.

A small network's step is nearly all overhead: modules, autograd, views and allocations. A CPU graph notes the kernels
of one call and keeps their tensors. Each later call runs only those kernels again, into the same tensors.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from dqnctl.backends.traceable import tensors_in

MAX_BYTES = 16 << 20  # beyond this, overhead no longer matters, and reusing memory does

BY_SHAPE_ALONE = ("ones_like", "zeros_like", "full_like", "new_zeros", "new_ones", "new_full")

Step = Callable[[], object]


class _Call(NamedTuple):
    step: Step
    reads: set[int]  # buffers, by their address
    makes: set[int]
    changes: set[int]


class CpuGraph:
    """Gives bit for bit what the traceable function gives. Each call overwrites the result of the one before.

    A function that is too large, draws random numbers or reads a tensor's value is simply called each time.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._is_recorded = function, False
        self._steps: list[Step] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if not self._is_recorded:
            inputs, self._is_recorded = pytree.tree_map_only(Tensor, Tensor.clone, arguments), True
            self._slots, self._is_flat = tensors_in(inputs), all(isinstance(x, Tensor) for x in inputs)
            with _Recorder() as recorder:
                self._result = self._function(*inputs)
            self._steps = recorder.calls and _needed(recorder.calls, _buffers(self._result))
        elif not self._steps:
            return self._function(*arguments)
        else:
            with torch._C._InferenceMode(True):  # the public wrapper takes as long as two kernels
                for slot, argument in zip(
                    self._slots, arguments if self._is_flat else tensors_in(arguments), strict=True
                ):
                    slot.copy_(argument)
                for step in self._steps:
                    step()
        return self._result


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[_Call] | None = []
        self._bytes = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import its compiler, which takes a second

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if self.calls is not None:
            # Aliases, since the tensors themselves may yet be reshaped in place.
            self._note(op, *pytree.tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}, result)))
        return result

    def _note(self, op: OpOverload, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        assert self.calls is not None
        outputs, reads = [leaf for leaf in pytree.tree_leaves(result) if leaf is not None], _buffers((args, kwargs))
        name, is_plain = op.overloadpacket.__name__, all(isinstance(output, Tensor) for output in outputs)
        if self._bytes > MAX_BYTES or not is_plain or torch.Tag.nondeterministic_seeded in op.tags:
            self.calls = None
        elif op._schema.is_mutable:
            if torch.Tag.inplace_view not in op.tags:
                method = getattr(Tensor, name, op) if name.endswith("_") else op
                self.calls.append(_Call(partial(method, *args, **kwargs), reads, set(), _buffers((args[0], result))))
        elif not _buffers(outputs) <= reads:  # otherwise a view, which stays true
            self._bytes += sum(output.nbytes for output in outputs)
            reads = set() if name in BY_SHAPE_ALONE else reads
            self.calls.append(_Call(_refilling(op, args, kwargs, result), reads, _buffers(outputs), set()))


def _needed(calls: list[_Call], results: set[int]) -> list[Step]:
    """Without the calls whose result is the same each time, or is never read."""
    made, changed = (set[int]().union(*buffers) for buffers in zip(*(call[2:] for call in calls), strict=True))
    constant, varying = set[int](), []
    for call in calls:
        if call.makes and call.reads <= constant and not call.makes & changed:
            constant |= call.makes
        else:
            varying.append(call)
    wanted, steps = results | (changed - made), []
    for call in reversed(varying):
        if (call.makes | call.changes) & wanted:
            wanted |= call.reads
            steps.append(call.step)
    return steps[::-1]


def _refilling(op: OpOverload, args: Any, kwargs: dict[str, Any], result: Any) -> Step:
    """The quickest way to compute `result` again. Torch's Python bindings cost less than its operator objects."""
    name = op.overloadpacket.__name__
    if not isinstance(result, Tensor):
        return partial(_copy_results, partial(op, *args, **kwargs), result, torch.is_grad_enabled())
    if name in ("_to_copy", "clone"):
        return partial(result.copy_, args[0])
    functions = [getattr(space, name, None) for space in (torch._C._VariableFunctions, torch._C._nn)]
    candidates = [partial(function, *args, **kwargs, out=result) for function in functions if function]
    for overload in (getattr(op.overloadpacket, name) for name in op.overloadpacket.overloads()):
        if len(outs := [argument.name for argument in overload._schema.arguments if argument.is_out]) == 1:
            candidates.append(partial(overload, *args, **kwargs, **{outs[0]: result}))
    expected = result.clone()
    for step in candidates:  # one of the same name may take other arguments
        with suppress(TypeError, RuntimeError):
            if step().equal(expected):
                return step
        result.copy_(expected)
    return lambda: result.copy_(op(*args, **kwargs))


def _copy_results(compute: Callable[[], Any], results: Any, grad_mode: bool) -> None:
    with torch.set_grad_enabled(grad_mode):  # the LSTM keeps what its backward pass needs only in that mode
        for result, fresh in zip(results, compute(), strict=True):
            if result is not None:
                result.copy_(fresh)


def _buffers(tree: Any) -> set[int]:
    return {leaf.untyped_storage().data_ptr() for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)}
