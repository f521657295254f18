"""Torch multiplies float32 matrices with MKL, which leaves AVX-512 unused on AMD processors. oneDNN uses it."""

import torch
from torch import Tensor

from dqnctl.core.machine import processor

MIN_MULTIPLICATIONS = 1_500_000  # below this, the call costs more than it saves

aten = torch.ops.aten


@torch.library.custom_op("dqnctl::matmul", mutates_args=())
def matmul(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right.t(), bias, "none", [], "")


@matmul.register_fake
def _(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    return left.new_empty(left.shape[0], right.shape[1])


def prefer_onednn(traced: torch.fx.GraphModule) -> None:
    if not ("AMD" in processor() and torch.cpu._is_avx512_supported() and torch.backends.mkldnn.is_available()):
        return
    for node in traced.graph.nodes:
        if node.target in (aten.mm.default, aten.addmm.default):
            *bias, left, right = node.args
            result, inner = node.meta["val"], left.meta["val"].shape[1]
            if result.is_cpu and result.dtype == torch.float32 and result.numel() * inner >= MIN_MULTIPLICATIONS:
                node.target, node.args = torch.ops.dqnctl.matmul.default, (left, right, bias[0] if bias else None)
