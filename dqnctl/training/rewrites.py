"""Rewrites of a traced graph that the compiler does not make itself. None changes what the graph computes."""

import torch
from torch import Tensor
from torch.fx import GraphModule

from dqnctl.core.machine import processor

MIN_MULTIPLICATIONS = 1_500_000  # in a product that is worth another kernel
WORDS = {2: torch.int16, 4: torch.int32, 8: torch.int64}

aten = torch.ops.aten


def rewrite(traced: GraphModule) -> None:
    _move_pixels_as_words(traced)
    if "AMD" in processor() and torch.cpu._is_avx512_supported() and torch.backends.mkldnn.is_available():
        _reroute_products(traced)


def _move_pixels_as_words(traced: GraphModule) -> None:
    """Where a reordering of gray pictures keeps a few pixels together, as space-to-depth does, one move takes them.

    Otherwise the compiler would work out a frame's place in the ring, and convert a vector, for each such few.
    """
    for node in traced.graph.find_nodes(op="call_function", target=aten.permute.default):
        pixels, order = node.args[0].meta["val"], node.args[1]
        is_gray = pixels.is_cpu and pixels.dtype == torch.uint8 and pixels.ndim > 2 and pixels.shape[-1] == 1
        if is_gray and order[-1] == pixels.ndim - 2 and pixels.shape[-2] in WORDS:
            node.target = _permuted_words


def _permuted_words(pixels: Tensor, order: list[int]) -> Tensor:
    words = pixels.squeeze(-1).view(WORDS[pixels.shape[-2]]).unsqueeze(-1)
    return words.permute(order).contiguous().view(torch.uint8)


def _reroute_products(traced: GraphModule) -> None:
    """Torch's default kernels for large matrix products are slow on AMD processors with AVX-512."""
    for node in traced.graph.nodes:
        if node.target in (aten.mm.default, aten.addmm.default):
            *bias, left, right = node.args
            if bias and (node.kwargs or bias[0].meta["val"].ndim > 1):
                continue
            result, inner = node.meta["val"], left.meta["val"].shape[1]
            if not result.is_cpu or result.numel() * inner < MIN_MULTIPLICATIONS:
                continue
            if result.dtype == torch.float32:
                node.target, node.args = torch.ops.dqnctl.onednn_product.default, (left, right, *(bias or [None]))
            elif bias and 1 < result.shape[0] < result.shape[1]:
                node.target = _transposed_product


@torch.library.custom_op("dqnctl::onednn_product", mutates_args=())
def _onednn_product(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    """In place of MKL, which leaves AVX-512 unused there."""
    return torch.ops.mkldnn._linear_pointwise(left, right.t(), bias, "none", [], "")


@_onednn_product.register_fake
def _(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    return left.new_empty(left.shape[0], right.shape[1])


def _transposed_product(bias: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """The bfloat16 kernel repacks its right operand at each call, so that had better be the batch than the weights."""
    return torch.addmm(bias.unsqueeze(1), right.t(), left.t()).t().contiguous()
