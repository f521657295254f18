"""Settings that change as a run goes on."""

import torch

from dqnctl.config.kinds import Schedule, highest


class ScheduledValue:
    """Holds its value in a tensor, where a compiled or captured function sees every change."""

    def __init__(self, setting: float | Schedule[float], device: torch.device) -> None:
        self._schedule = setting if isinstance(setting, Schedule) else None
        self.value = setting.start if isinstance(setting, Schedule) else setting
        self.tensor = torch.tensor(self.value, dtype=torch.float32, device=device)

    @property
    def share_of_highest(self) -> float:
        return self.value / highest(self._schedule) if self._schedule and self.value else float(self.value > 0)

    def move_to(self, step: int) -> None:
        if self._schedule and (value := self._schedule.at(step)) != self.value:
            self.value = value
            self.tensor.fill_(value)


def multiples(interval: int, before: int, now: int) -> int:
    """How often an interval fires while the step count goes from `before` to `now`."""
    return max(0, now // interval - before // interval)
