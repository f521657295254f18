"""What a change of each setting means for a run.

The schema says so once, on a field or on the section around it. `load`, `--resume`, `eval`, the best weights, groups,
studies, `report` and `plot` all ask here.
"""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from pydantic import Field


class Defines(Enum):
    TASK = "task"  # scores from before a change say nothing about those after it
    EXPERIMENT = "experiment"  # another agent, or another way to train it, on the same task
    EXECUTION = "execution"  # only how it is run, which changes no result beyond rounding


@dataclass(frozen=True)
class Scope:
    defines: Defines
    fixed: bool = False  # the weights or the rest of the stored state would not fit another value


def task(default: Any = ..., fixed: bool = False) -> Any:
    return _field(default, Scope(Defines.TASK, fixed))


def experiment(default: Any) -> Any:
    return _field(default, Scope(Defines.EXPERIMENT))


def execution(default: Any) -> Any:
    return _field(default, Scope(Defines.EXECUTION))


def _field(default: Any, scope: Scope) -> Any:
    field = Field(default)
    field.metadata.append(scope)
    return field
