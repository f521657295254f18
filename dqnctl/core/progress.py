"""What a run tells of itself. Nothing here imports torch."""

import time
import warnings
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from dqnctl.core.evaluation import Evaluation
    from dqnctl.core.verdict import Verdict


@dataclass
class Progress:
    """Kept current by the run, for a display to read at its own pace."""

    budget: int
    time_limit: float | None
    started: float = field(default_factory=time.perf_counter)
    steps: int = 0
    episodes: int = 0
    recent_returns: deque[float] = field(default_factory=lambda: deque(maxlen=20))
    metrics: dict[str, float | None] = field(default_factory=dict)  # the newest row of metrics.csv
    evaluating: bool = False
    earlier_seconds: float = 0.0  # of the commands that trained this run before

    @property
    def seconds(self) -> float:
        return self.earlier_seconds + time.perf_counter() - self.started

    @property
    def is_out_of_time(self) -> bool:
        return self.time_limit is not None and time.perf_counter() - self.started >= self.time_limit

    @property
    def recent_return(self) -> float | None:
        returns = self.recent_returns.copy()
        return fmean(returns) if returns else None

    @property
    def seconds_left(self) -> float | None:
        if not (rate := self.metrics.get("steps_per_second")):
            return None
        left = (self.budget - self.steps) / rate
        return max(0.0, min(left, self.time_limit + self.earlier_seconds - self.seconds) if self.time_limit else left)


class RunWarning(UserWarning):
    """Something about a run or an agent that its user should know."""


class Watcher:
    """Hears from a run. This one only passes its warnings on to Python's `warnings`."""

    def note(self, message: str) -> None:
        """Something to tell the user."""

    def warn(self, message: str) -> None:
        """Something that the user should hear even of one run among many."""
        self.note(message)
        warnings.warn(message, RunWarning, stacklevel=2)

    def started(self, progress: Progress) -> None:
        """Training begins."""

    def logged(self, progress: Progress) -> None:
        """There are new metrics."""

    def evaluated(self, step: int, mean: float) -> None:
        """An exception from here stops the run, after saving."""

    def saved(self) -> None:
        """The run folder is up to date."""

    def tracked(self, running: dict[Path, Progress], done: int, total: int) -> None:
        """How far each of several runs is."""


class Best(NamedTuple):
    step: int
    mean: float


@dataclass(frozen=True)
class Result:
    run: Path
    steps: int
    updates: int
    episodes: int
    seconds: float
    eval: "Evaluation | None"  # of the last weights
    best: Best | None
    stopped_by: str  # steps, time, return, convergence, or a signal's name
    verdict: "Verdict | None" = None  # of a run that came to its end

    @property
    def steps_per_second(self) -> float:
        return self.steps / self.seconds

    def sentences(self) -> list[str]:
        """How the run went, and what to do about it."""
        return self.verdict.sentences(self.run, self.steps) if self.verdict else []

    def summary(self) -> dict[str, Any]:
        return vars(self) | {
            "run": str(self.run),
            "steps_per_second": self.steps_per_second,
            "eval": self.eval and self.eval.summary(),
            "best": self.best and self.best._asdict(),
            "verdict": self.verdict and self.verdict.summary(),
        }


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, which saved its state first."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"Stopped by {result.stopped_by} at step {result.steps:,}, and saved in {result.run}.")
        self.result = result
