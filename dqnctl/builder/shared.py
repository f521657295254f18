"""What the builders of several parts need."""

from typing import Any

import torch
from torch import Tensor, nn

from dqnctl.config.kinds import Schedule, is_code
from dqnctl.config.schema import Config
from dqnctl.core import user_code
from dqnctl.core.rescaling import Rescaling
from dqnctl.core.schedule import ScheduledValue

CPU = torch.device("cpu")


class Schedules(dict[str, ScheduledValue]):
    def add(self, name: str, setting: float | Schedule[float], device: torch.device) -> Tensor:
        self[name] = ScheduledValue(setting, device)
        return self[name].tensor

    def move_to(self, step: int) -> None:
        for schedule in self.values():
            schedule.move_to(step)


def compute_dtype(config: Config) -> torch.dtype:
    return torch.bfloat16 if config.run.precision == "bfloat16" else torch.float32


def rescaling_of(config: Config) -> Rescaling:
    return Rescaling(config.learner.rescale.epsilon if config.learner.rescale else None)


def custom_module(name: str, /, *arguments: Any, **named: Any) -> nn.Module:
    return user_code.construct(user_code.import_class(name, nn.Module), *arguments, **named)


def is_hot(name: object) -> bool:
    return not is_code(name) or getattr(user_code.import_class(str(name), nn.Module), "hot", False)
