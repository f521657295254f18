"""The LSTM."""

import warnings

import torch
from torch import Tensor, nn

from dqnctl.core.tensors import RecurrentInput

# cuDNN packs the weights anew at each call, since they are views of the whole network's vector. That costs little.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk", module=__name__)


class Lstm(nn.LSTMCell):
    """With `actions`, it is also fed the previous action, one-hot, and the tanh of the reward that came of it."""

    action_codes: Tensor

    def __init__(self, inputs: int, units: int, actions: int) -> None:
        super().__init__(inputs + actions + bool(actions), units)
        self.register_buffer("action_codes", torch.arange(actions), persistent=False)
        with torch.no_grad():
            self.bias_ih.chunk(4)[1].add_(1)  # the forget gate starts open, so that early gradients reach far back

    def unroll(self, features: Tensor, recurrent: RecurrentInput) -> tuple[Tensor, Tensor]:
        """Features [B, L, inputs] to outputs [B, L, U], and the state after them."""
        if len(self.action_codes):
            fed = [recurrent.action.unsqueeze(-1) == self.action_codes, recurrent.reward.tanh().unsqueeze(-1)]
            features = torch.cat([features, *(x.to(features.dtype) for x in fed)], -1)
        # The fused kernel's set-up takes longer than one step does. Acting also keeps its long-lived state in float32.
        if features.shape[1] == 1:
            hidden, cell = self(features.squeeze(1).float(), recurrent.state.unbind(1))
            return hidden.unsqueeze(1), torch.stack([hidden, cell], 1)
        start = recurrent.state.transpose(0, 1).to(features.dtype).contiguous().split(1)
        weights = [x.to(features.dtype) for x in (self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)]
        outputs, hidden, cell = torch.lstm(features, start, weights, True, 1, 0.0, torch.is_grad_enabled(), False, True)
        return outputs, torch.stack([hidden[0], cell[0]], 1).float()
