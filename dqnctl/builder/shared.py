"""What the builders of several parts need."""

from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from dqnctl.config import schema
from dqnctl.config.kinds import Schedule, is_code
from dqnctl.config.schema import Config
from dqnctl.core import user_code
from dqnctl.core.component import Component, Sizes
from dqnctl.core.rescaling import Rescaling, Standardization, ValueScale
from dqnctl.core.schedule import ScheduledValue
from dqnctl.core.spaces import Spaces
from dqnctl.networks.network import Network

CPU = torch.device("cpu")

Part = TypeVar("Part", bound=Component)


class Schedules(dict[str, ScheduledValue]):
    def add(self, name: str, setting: float | Schedule[Any], device: torch.device) -> Tensor:
        self[name] = ScheduledValue(setting, device)
        return self[name].tensor

    def move_to(self, step: int) -> None:
        for schedule in self.values():
            schedule.move_to(step)


def compute_dtype(config: Config) -> torch.dtype:
    return torch.bfloat16 if config.run.precision == "bfloat16" else torch.float32


def rescaling_of(config: Config) -> ValueScale:
    if config.normalizes_rewards:
        return Standardization()
    return Rescaling(config.learner.rescale.epsilon if config.learner.rescale else None)


def custom_module(name: str, /, *arguments: Any, **named: Any) -> nn.Module:
    return user_code.construct(user_code.import_class(name, nn.Module), *arguments, **named)


def custom_part(entry: schema.Custom | schema.CustomEntry, base: type[Part]) -> Part:
    return user_code.construct(user_code.import_class(entry.type, base), **entry.kwargs)


def set_up(part: Part, sizes: Sizes, device: torch.device) -> Part:
    part.setup(sizes)
    return part.to(device)


def sizes_of(config: Config, spaces: Spaces, network: Network) -> Sizes:
    streams = config.env.streams
    return Sizes(network.feature_width, len(spaces.actions), config.memory.capacity // streams * streams)


def is_hot(name: object) -> bool:
    return not is_code(name) or getattr(user_code.import_class(str(name), nn.Module), "hot", False)
