"""From the streams' newest rows to their actions. Training, evaluation and the Python API all act through this."""

import torch
from torch import Tensor

from dqnctl.core.spaces import Rows, Spaces
from dqnctl.core.tensors import DeviceRows, Observation, State
from dqnctl.networks.q_network import QNetwork
from dqnctl.policies.rules import Policy, uniformly_random


class Actor:
    def __init__(
        self,
        network: QNetwork,
        policy: Policy,
        spaces: Spaces,
        streams: int,
        frames: int,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.device = next(network.parameters()).device
        self._network, self._policy, self._streams, self._dtype = network, policy, streams, dtype
        self._rows = DeviceRows(spaces.row, streams, self.device)
        self._mask = self._rows.fields["mask"] if spaces.masked else None
        self._newest = [self._rows.fields[name][:, None, None] for name in spaces.input_fields]  # [S, 1, 1, ...]
        self._older = [x.new_zeros(streams, 1, frames - 1, *x.shape[3:]) for x in self._newest if frames > 1]

    def see(self, rows: Rows) -> None:
        """Sets the input of the methods below."""
        self._rows.write(rows)

    @torch.no_grad()
    def values(self) -> Tensor:
        """Action values [S, A]. Changes nothing."""
        return self._values(self._stacked(), None)

    @torch.no_grad()
    def act(self, uniforms: Tensor, noise: Tensor | None = None) -> Tensor:
        """Actions [S] for S * (A + 1) uniforms and the noisy layers' noise; advances the frame stacks. Hot."""
        return self._policy(self._values(self._advance(), noise), self._mask, uniforms.view(self._streams, -1))

    def act_randomly(self, uniforms: Tensor) -> Tensor:
        self._advance()
        return uniformly_random(self._mask, uniforms.view(self._streams, -1))

    def state(self) -> State:
        return {f"frames{index}": frames for index, frames in enumerate(self._older)}

    def _values(self, observation: Observation, noise: Tensor | None) -> Tensor:
        return self._network.head(self._network(observation, noise, self._dtype)).squeeze(1)

    def _stacked(self) -> Observation:
        if not self._older:
            return self._newest
        running = self._rows.fields["age"] > 0
        kept = [frames * running.view(-1, *[1] * (frames.ndim - 1)) for frames in self._older]
        return [torch.cat(pair, 2) for pair in zip(kept, self._newest, strict=True)]

    def _advance(self) -> Observation:
        stacks = self._stacked()
        for frames, stack in zip(self._older, stacks, strict=False):
            frames.copy_(stack[:, :, 1:])
        return stacks
