"""Samplers choose positions in the replay buffer, and the weight that each has in the loss."""

import torch
from torch import Tensor

from dqnctl.core.component import Component
from dqnctl.memory.valid_indices import ValidIndices


class Sampler(Component):
    valid: ValidIndices
    """`valid.positions[: valid.count]` can be sampled, and no others. It is there from `setup` on."""
    refresh_every: int | None = None
    """Steps between calls of `refresh`."""

    def forward(self, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        """Positions [B] and float32 weights [B], for float64 uniforms [B]."""
        raise NotImplementedError

    def track(self, closed: Tensor, opened: Tensor) -> None:
        """Hears which positions were given up, and then which can now be sampled, the oldest first. Runs eagerly."""

    def update(self, positions: Tensor, errors: Tensor) -> None:
        """Hears the error [B] that the learner found at each position."""

    def refresh(self) -> None:
        """Does what is too slow for every batch. Runs eagerly."""


class Uniform(Sampler):
    hot = True

    def forward(self, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        positions = self.valid.positions[(uniforms * self.valid.count).long()]
        return positions, torch.ones_like(uniforms, dtype=torch.float32)
