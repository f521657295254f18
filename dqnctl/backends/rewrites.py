"""Rewrites of a traced graph that the compiler does not make itself. None changes more than the rounding."""

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from dqnctl.core.machine import processor

MIN_MULTIPLICATIONS = 1_500_000  # in a product that is worth another kernel
LARGE_WEIGHTS = 1_000_000
LONG_LOOP = 50_000  # elements
NEGLIGIBLE = 1e-30
WORDS = {2: torch.int16, 4: torch.int32, 8: torch.int64}

aten = torch.ops.aten


def rewrite(traced: GraphModule) -> None:
    _move_pixels_as_words(traced)
    _lighten_long_loops(traced)
    if "AMD" in processor() and torch.backends.mkldnn.is_available():
        _reroute_products(traced)


def _move_pixels_as_words(traced: GraphModule) -> None:
    """Where a reordering of gray images keeps a few pixels together, as space-to-depth does, one move takes them.

    Otherwise the compiler would work out a frame's place in the replay buffer, and convert a vector, for each such few.
    """
    for node in traced.graph.find_nodes(op="call_function", target=aten.permute.default):
        pixels, order = node.args[0].meta["val"], node.args[1]
        is_gray = pixels.is_cpu and pixels.dtype == torch.uint8 and pixels.ndim > 2 and pixels.shape[-1] == 1
        if not (is_gray and order[-1] == pixels.ndim - 2 and (few := pixels.shape[-2]) in WORDS):
            continue
        if all(offset % few == 0 for offset in (pixels.storage_offset(), *pixels.stride()[:-2])):
            node.target = _permuted_words


def _permuted_words(pixels: Tensor, order: list[int]) -> Tensor:
    words = pixels.squeeze(-1).view(WORDS[pixels.shape[-2]]).unsqueeze(-1)
    return words.permute(order).contiguous().view(torch.uint8)


def _lighten_long_loops(traced: GraphModule) -> None:
    """In a pass over the weights, the compiler would work a scalar, such as a clip, out again for each vector."""
    for node in list(traced.graph.nodes):
        if torch.Tag.pointwise not in getattr(node.target, "tags", ()) or _size(node) < LONG_LOOP:
            continue
        if node.target == aten.lerp_.Tensor:
            node.target = _plain_lerp
        for source in node.all_input_nodes:
            if source.op == "call_function" and _size(source) == 1:
                with traced.graph.inserting_before(node):
                    node.replace_input_with(source, traced.graph.call_function(_stored, (source,)))


def _size(node: Node) -> int:
    value = node.meta.get("val")
    return value.numel() if isinstance(value, Tensor) and value.is_cpu else 0


def _plain_lerp(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """Torch's own chooses the nearer end to start from, and lets a dead unit's means decay into slow denormals."""
    return start.addcmul_(end + NEGLIGIBLE - start, weight)


def _stored(scalar: Tensor) -> Tensor:
    return scalar.clone().as_strided(scalar.shape, scalar.stride())  # which the compiler does not fuse across


def _reroute_products(traced: GraphModule) -> None:
    """Torch's default kernels for large matrix products are slow on AMD processors.

    MKL leaves their AVX-512 unused, and its threads gain little over one where the weights are large.
    """
    has_avx512, has_threads = torch.cpu._is_avx512_supported(), torch.get_num_threads() > 1
    for node in traced.graph.nodes:
        if node.target in (aten.mm.default, aten.addmm.default):
            *bias, left, right = node.args
            if bias and (node.kwargs or bias[0].meta["val"].ndim > 1):  # not a layer's
                continue
            result, inner = node.meta["val"], left.meta["val"].shape[1]
            if not result.is_cpu or result.numel() * inner < MIN_MULTIPLICATIONS:
                continue
            if not (has_avx512 or (has_threads and _size(right) >= LARGE_WEIGHTS)):
                continue
            if result.dtype == torch.float32:
                node.target, node.args = torch.ops.dqnctl.onednn_product.default, (left, right, *(bias or [None]))
            elif bias and 1 < result.shape[0] < result.shape[1]:
                node.target = _transposed_product


def _onednn_product(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(left, right.t(), bias, "none", [], "")


# An operator of our own, as the compiler takes oneDNN's only for constant weights. `custom_op` would add 10 us a call.
_library = torch.library.Library("dqnctl", "DEF")
_library.define("onednn_product(Tensor left, Tensor right, Tensor? bias) -> Tensor")
_library.impl("onednn_product", _onednn_product, "CPU")
_library.impl("onednn_product", lambda left, right, _: left.new_empty(left.shape[0], right.shape[1]), "Meta")


def _transposed_product(bias: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """The bfloat16 kernel repacks its right operand at each call, so that had better be the batch than the weights."""
    return torch.addmm(bias.unsqueeze(1), right.t(), left.t()).t().contiguous()
