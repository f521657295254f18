"""A fast experiment runner for value-based reinforcement learning."""

from dqnctl.api import animate, animate_training, evaluate, info, load, preflight, resume, save, train
from dqnctl.core.progress import Interrupted, Result, RunWarning, Watcher
from dqnctl.errors import InputError, RunError
from dqnctl.experiments.plotting import plot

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
    "resume",
    "save",
    "train",
]
