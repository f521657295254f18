"""Periodic resets (Nikishin et al. 2022) as a callback: dqnctl train examples/resets.yaml"""

from dqnctl.parts import Callback


class ResetLastLayers(Callback):
    """Starts the last layers afresh, so that the network does not stay fitted to its earliest experience."""

    metrics = ("weight_size_at_reset",)

    def __init__(self, every, until):
        super().__init__()
        self.every, self.until = every, until

    def on_step(self, step, network, target):
        if step > self.until:  # the agent needs time to recover from the last reset
            return
        self.log("weight_size_at_reset", network.output.weight.abs())
        for layer in (network.hidden[-1], network.output):
            layer.reset_parameters()  # which draws from torch's generator, and that is checkpointed
        target.load_state_dict(network.state_dict())
