"""One run among many, and how a worker carries it out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from dqnctl import api
from dqnctl.config.layer import Layer, read_overrides
from dqnctl.config.merge import Settings
from dqnctl.config.presets import stack
from dqnctl.core import user_code
from dqnctl.storage.folder import CHECKPOINT, holds_run
from dqnctl.training.plan import GIB, Plan, plan_settings
from dqnctl.training.progress import Interrupted, Progress, Result, Watcher

Message = tuple[str, Any]
"""`warning`; `evaluated`, which waits for a reply; or a field of the job, with its value."""

ENDINGS = ("result", "error", "pruned_at")


@dataclass(eq=False)
class Job:
    """Starts a run from these settings or, if its folder holds one, goes on with it."""

    folder: Path
    values: dict[str, Any]
    overrides: list[str] = field(default_factory=list)
    # Filled in by the pool:
    progress: Progress | None = None
    result: Result | None = None
    error: str | None = None
    pruned_at: int | None = None

    def settings(self) -> Settings:
        return stack([Layer(str(self.folder), self.values, own=False), read_overrides(self.overrides)])


class Workers(Protocol):
    size: int  # jobs at a time

    def start(self, job: Job) -> None: ...

    def listen(self, hear: Callable[[Job, Message], object]) -> None:
        """Passes on what comes within a moment, and sends back what `hear` replies. A job's ending comes last."""

    def stop(self) -> None:
        """Has the running jobs save and end."""

    def close(self) -> None: ...


def bytes_per_run(plan: Plan) -> int:
    return plan.memory_bytes + GIB // 2


class _Pruned(Exception):
    pass


class Reporter(Watcher):
    def __init__(self, send: Callable[[Message], object]) -> None:
        self._send = send

    def warn(self, message: str) -> None:
        self._send(("warning", message))

    def logged(self, progress: Progress) -> None:
        self._send(("progress", progress))

    def evaluated(self, step: int, mean: float) -> None:
        if not self._send(("evaluated", (step, mean))):
            raise _Pruned(step)


def carry_out(job: Job, watcher: Watcher) -> Message:
    try:
        if not holds_run(job.folder):
            return "result", api.start(plan_settings(job.settings()), job.folder.name, job.folder, watcher)
        if not (job.folder / CHECKPOINT).exists():
            return "error", "It has kept only its weights, and cannot go on."
        return "result", api.resume(job.folder, job.overrides, watcher=watcher)
    except Interrupted as interruption:
        return "result", interruption.result
    except _Pruned as pruned:
        return "pruned_at", pruned.args[0]
    except Exception as error:
        return "error", user_code.explained(error)
