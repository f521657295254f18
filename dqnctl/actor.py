"""From the streams' newest rows to their actions. Training, evaluation and the Python API all act through this."""

from collections.abc import Callable

import torch
from torch import Tensor

from dqnctl.core.spaces import Rows, Spaces
from dqnctl.core.tensors import DeviceRows, Observation, RecurrentInput, State, nested
from dqnctl.networks.network import Network
from dqnctl.policies.rules import Policy, uniformly_random


class Actor:
    """Keeps each stream's older frames, LSTM state and previous action, until its episode ends."""

    def __init__(
        self,
        network: Network,
        policy: Policy,
        spaces: Spaces,
        streams: int,
        frames: int,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.device = next(network.parameters()).device
        self._network, self._policy, self._streams, self._dtype = network, policy, streams, dtype
        self._actions = len(spaces.actions)
        self.uniforms_size = streams * (1 + self._actions * policy.uniforms_per_action)
        self._rows = DeviceRows(spaces.row, streams, self.device)
        self._mask = self._rows.fields["mask"] if spaces.masked else None
        self._newest = [self._rows.fields[name][:, None, None] for name in spaces.input_fields]  # [S, 1, 1, ...]
        self._older = [x.new_zeros(streams, 1, frames - 1, *x.shape[3:]) for x in self._newest if frames > 1]
        self.lstm_state = (
            torch.zeros(streams, 2, network.lstm_units, device=self.device) if network.lstm_units else None
        )
        self._previous_action = torch.zeros(streams, dtype=torch.int64, device=self.device)

    def see(self, rows: Rows) -> None:
        """Sets the input of the methods below."""
        self._policy.check(rows)
        self._rows.fill(rows)

    @torch.no_grad()
    def values(self) -> Tensor:
        """Action values [S, A]. Changes nothing."""
        return self._evaluate(self._stacked(), None)[0]

    def act(self, uniforms: Tensor, noise: Tensor | None = None) -> Tensor:
        """Actions [S] for `uniforms_size` uniforms and the noisy layers' noise. Traceable; advances the history."""
        return self.decide(uniforms, noise)[0]

    @torch.no_grad()
    def decide(self, uniforms: Tensor, noise: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The same as `act`, with the values [S, A] that the actions were chosen by."""
        uniforms = uniforms.view(self._streams, -1)
        return self._step(uniforms, noise, lambda values: self._policy(values, self._mask, uniforms))

    @torch.no_grad()
    def act_randomly(self, uniforms: Tensor, noise: Tensor | None = None) -> Tensor:
        """In place of `act`, in the warm-up."""
        uniforms = uniforms.view(self._streams, -1)
        return self.follow(uniformly_random(self._mask, uniforms, self._actions), uniforms, noise)

    @torch.no_grad()
    def follow(self, actions: Tensor, uniforms: Tensor | None = None, noise: Tensor | None = None) -> Tensor:
        """Advances the history by actions that were chosen elsewhere. Runs the network only if that depends on it."""
        if self.lstm_state is not None or self._policy.observes:
            return self._step(uniforms, noise, lambda _: actions)[0]
        self._advance()
        return actions

    def inputs(self) -> tuple[Observation, RecurrentInput | None]:
        """What the network would be given now."""
        return self._stacked(), self._recurrent_input()

    def state(self) -> State:
        state = {f"frames{index}": frames for index, frames in enumerate(self._older)}
        if self.lstm_state is not None:
            state |= {"lstm_state": self.lstm_state, "previous_action": self._previous_action}
        return state | nested(policy=self._policy.state())

    def _step(
        self, uniforms: Tensor | None, noise: Tensor | None, choose: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        stacks, fields = self._advance(), self._rows.fields
        if self._policy.observes and uniforms is not None:
            self._policy.observe(stacks, fields["reward"], fields["episode_step"] > 0, uniforms)
        values, state = self._evaluate(stacks, noise)
        actions = choose(values)
        self._policy.chose(actions, values, self._mask)
        if self.lstm_state is not None and state is not None:
            self.lstm_state.copy_(state)
            self._previous_action.copy_(actions)
        return actions, values

    def _evaluate(self, observation: Observation, noise: Tensor | None) -> tuple[Tensor, Tensor | None]:
        outputs, state = self._network.unroll(observation, self._recurrent_input(), noise, self._dtype)
        return self._policy.values(self._network.head, outputs.squeeze(1)), state

    def _recurrent_input(self) -> RecurrentInput | None:
        if self.lstm_state is None:
            return None
        fields = self._rows.fields
        running = fields["episode_step"][:, None] > 0
        return RecurrentInput(
            state=self.lstm_state.where(running[:, None], 0.0),
            action=self._previous_action[:, None].where(running, -1),
            reward=fields["reward"][:, None].where(running, 0.0),
        )

    def _stacked(self) -> Observation:
        if not self._older:
            return self._newest
        begins = self._rows.fields["episode_step"] == 0
        kept = [frames.masked_fill(begins.view(-1, *[1] * (frames.ndim - 1)), 0) for frames in self._older]
        return [torch.cat(pair, 2) for pair in zip(kept, self._newest, strict=True)]

    def _advance(self) -> Observation:
        stacks = self._stacked()
        for frames, stack in zip(self._older, stacks, strict=False):
            frames.copy_(stack[:, :, 1:])
        return stacks
