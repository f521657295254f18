"""Code that runs between the steps of training."""

from pathlib import Path
from typing import Any

from torch import nn

from dqnctl.core.component import Component
from dqnctl.core.evaluation import Evaluation


class Callback(Component):
    """It always runs eagerly, and slows nothing else down."""

    every = 1000
    """Steps between calls of `on_step`."""

    def on_start(self, folder: Path, settings: dict[str, Any]) -> None:
        """A command begins or continues the run in this folder. The settings are by their dotted keys."""

    def on_step(self, step: int, network: nn.Module, target: nn.Module) -> None:
        """Follows that step's updates. It may change the weights of either network, in place."""

    def on_log(self, step: int, metrics: dict[str, float]) -> None:
        """Follows each row of metrics.csv."""

    def on_evaluation(self, step: int, evaluation: Evaluation) -> None:
        """Follows each evaluation."""

    def on_end(self) -> None:
        """The command is about to end, however it does."""
