"""A fast experiment runner for value-based reinforcement learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dqnctl.api import animate, animate_training, evaluate, info, load, preflight, record, resume, save, train
from dqnctl.core.progress import Interrupted, Result, RunWarning, Watcher
from dqnctl.errors import InputError, RunError, missing_extra
from dqnctl.experiments.plotting import plot

if TYPE_CHECKING:
    from dqnctl.experiments.groups import train_group as train_group
    from dqnctl.experiments.report import report as report
    from dqnctl.experiments.tuning import tune as tune

_LAZY = {"train_group": "groups", "report": "report", "tune": "tuning"}  # their modules take long to import

__all__ = [
    "InputError",
    "Interrupted",
    "Result",
    "RunError",
    "RunWarning",
    "Watcher",
    "animate",
    "animate_training",
    "evaluate",
    "info",
    "load",
    "plot",
    "preflight",
    "record",
    "resume",
    "save",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'dqnctl' has no attribute {name!r}")
    try:
        return getattr(import_module(f"dqnctl.experiments.{_LAZY[name]}"), name)
    except ModuleNotFoundError as error:
        raise (missing_extra("Tuning", "tune") if name == "tune" else error) from None
