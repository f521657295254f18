"""A policy of the user's own."""

import torch
from torch import Tensor, nn

from dqnctl.core.tensors import State
from dqnctl.errors import RunError
from dqnctl.policies.rules import Policy


class CustomPolicy(Policy):
    def __init__(self, module: nn.Module) -> None:
        self._module = module

    def __call__(self, values: Tensor, mask: Tensor | None, uniforms: Tensor) -> Tensor:
        legal = torch.ones_like(values, dtype=torch.bool) if mask is None else mask
        actions, name = self._module(values, legal, uniforms), type(self._module).__name__
        if not isinstance(actions, Tensor) or actions.shape != values.shape[:1] or actions.is_floating_point():
            raise RunError(f"{name} must give a tensor of whole numbers, one action for each row of values.")
        if not getattr(self._module, "hot", False):  # which could not look at the values
            chosen = actions.unsqueeze(1) == torch.arange(values.shape[1], device=values.device)
            if not ((chosen & legal).any(1) | ~legal.any(1)).all():
                raise RunError(f"{name} chose {actions.tolist()}, among which is an action that is not legal.")
        return actions

    def state(self) -> State:
        return self._module.state_dict()
