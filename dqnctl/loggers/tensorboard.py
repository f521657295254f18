"""Logs to TensorBoard."""

from collections.abc import Mapping
from pathlib import Path


class TensorBoard:
    """TensorBoard's event files. What a killed run had written past `step` is hidden."""

    def __init__(self, folder: Path, step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1, flush_secs=10)

    def add(self, step: int, section: str, scalars: Mapping[str, float | None]) -> None:
        for name, value in scalars.items():
            if value is not None and name != "step":
                self._writer.add_scalar(f"{section}/{name}", value, step)

    def close(self) -> None:
        self._writer.close()
