"""Traces a function into one graph, and compiles that with Inductor."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch._inductor import standalone_compile
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from dqnctl.backends.rewrites import rewrite
from dqnctl.backends.traceable import Traceable, tensors_in

INDUCTOR_OPTIONS = {
    "cpp_wrapper": True,  # small kernels take less time than the Python that would call them
    "cpp.vec_isa_ok": True,  # its trials of the compiler take a second, and a failure only means no compiling
    "size_asserts": False,
    "alignment_asserts": False,
    "compile_threads": 1,  # no pool of worker processes
}


def traced(function: Traceable, *examples: Any, compile: bool = False) -> Traceable:
    """The function as one graph, its backward pass and optimiser included. Tracing does not run it."""
    leaves, structure = pytree.tree_flatten(examples)

    def flat(*tensors: Tensor) -> Any:
        given = iter(tensors)
        return function(*pytree.tree_unflatten([None if x is None else next(given) for x in leaves], structure))

    inputs = tensors_in(examples)
    graph = make_fx(flat, tracing_mode="fake", _allow_non_fake_inputs=True)(*inputs)
    if compile:
        rewrite(graph)
    graph, state = _lift_state(graph, inputs)
    run: Traceable = graph
    if compile:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):  # its advice is for us, not for users
            # `torch._inductor.compile` would pass its cache by, and generate the code anew in each run.
            options = {"config_patches": INDUCTOR_OPTIONS}
            run = standalone_compile(graph, [*inputs, *state], dynamic_shapes="from_example_inputs", options=options)
    if all(isinstance(example, Tensor) for example in examples):
        return lambda *arguments: run(*arguments, *state)
    return lambda *arguments: run(*tensors_in(arguments), *state)


def _lift_state(traced: torch.fx.GraphModule, inputs: list[Tensor]) -> tuple[torch.fx.GraphModule, list[Tensor]]:
    """Makes inputs of the tensors that the function closed over, which a compiler would freeze as constants.

    Views of one buffer, such as a network's weights, become one input, so that the compiler knows they overlap.
    """
    graph = torch.fx.Graph()
    copies = {node: graph.placeholder(node.name) for node in traced.graph.find_nodes(op="placeholder")}
    views = {node: getattr(traced, node.target) for node in traced.graph.find_nodes(op="get_attr")}
    buffers = {_buffer_key(view): _whole_buffer(view) for view in views.values()}
    lifted = {key: graph.placeholder(f"state{index}") for index, key in enumerate(buffers)}
    for node, view in views.items():
        key = _buffer_key(view)
        copies[node] = lifted[key]
        if (view.shape, view.stride()) != (buffers[key].shape, buffers[key].stride()):
            layout = (list(view.shape), list(view.stride()), view.storage_offset())
            copies[node] = graph.call_function(torch.ops.aten.as_strided.default, (lifted[key], *layout))
    graph.output(graph.graph_copy(traced.graph, copies))
    for node in graph.nodes:
        node.meta = {}  # it held the tracer's fake tensors
    for node, tensor in zip(graph.find_nodes(op="placeholder"), [*inputs, *buffers.values()], strict=True):
        node.meta["val"] = tensor
    return torch.fx.GraphModule({}, graph), list(buffers.values())


def _buffer_key(view: Tensor) -> tuple[int, torch.dtype]:
    return view.untyped_storage().data_ptr(), view.dtype


def _whole_buffer(view: Tensor) -> Tensor:
    count = view.untyped_storage().nbytes() // view.element_size()
    if view.numel() == count and view.is_contiguous():
        return view.detach()
    return view.new_empty(0).set_(view.untyped_storage(), 0, (count,), (1,))
