"""One run among many, and what its worker reports."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from dqnctl.config.layer import Layer, read_overrides
from dqnctl.config.merge import Settings
from dqnctl.config.presets import stack
from dqnctl.core.folder import EVALS
from dqnctl.core.progress import Progress, Result, Watcher
from dqnctl.loggers.csv_log import read_table
from dqnctl.loggers.records import RETURN
from dqnctl.planning.plan import GIB, Plan

Message = tuple[str, Any]
"""`warning`; `evaluated`, which waits for a reply; or a field of the job, with its value."""

ENDINGS = ("result", "error", "pruned_at")


@dataclass(eq=False)
class Job:
    """Starts a run from these settings or, if its folder holds one, goes on with it."""

    folder: Path
    values: dict[str, Any]
    overrides: list[str] = field(default_factory=list)
    metric: str = RETURN  # that its evaluations are reported by
    # Filled in by the pool:
    progress: Progress | None = None
    result: Result | None = None
    error: str | None = None
    pruned_at: int | None = None

    def settings(self) -> Settings:
        return stack([Layer(str(self.folder), self.values, from_user=False), read_overrides(self.overrides)])


RunJob = Callable[[Job, Watcher], Message]


class Executor(Protocol):
    size: int  # jobs at a time

    def start(self, job: Job) -> None: ...

    def listen(self, hear: Callable[[Job, Message], object]) -> None:
        """Passes on what comes within a moment, and sends back what `hear` replies. A job's ending comes last."""

    def stop(self) -> None:
        """Has the running jobs save and end."""

    def close(self) -> None: ...


def bytes_per_run(plan: Plan) -> int:
    return plan.memory_bytes + GIB // 2


class Pruned(Exception):
    pass


class Reporter(Watcher):
    def __init__(self, send: Callable[[Message], object], job: Job) -> None:
        self._send, self._job = send, job

    def warn(self, message: str) -> None:
        self._send(("warning", message))

    def logged(self, progress: Progress) -> None:
        self._send(("progress", progress))

    def evaluated(self, step: int, mean: float) -> None:
        metric = self._job.metric
        score = mean if metric == RETURN else float(read_table(self._job.folder / EVALS).get(metric, [math.nan])[-1])
        if not math.isnan(score) and not self._send(("evaluated", (step, score))):
            raise Pruned(step)
