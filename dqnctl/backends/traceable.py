"""What a backend can speed up."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

Traceable = Callable[..., Any]
"""A function that takes and returns only tensors, draws no random numbers and never branches on a tensor's value.

It may change the tensors that it closes over, in place. One trace of it therefore holds for every later call.
"""


def tensors_in(tree: Any) -> list[Tensor]:
    if isinstance(tree, tuple | list):
        return [tensor for branch in tree for tensor in tensors_in(branch)]
    return [] if tree is None else [tree]
