"""The outcome of playing whole episodes."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from dqnctl.core.formatting import format_number

MAX_INFO = 50  # names from an env's `info`; later ones are left out


def mean_info(infos: list[dict[str, float]]) -> dict[str, float]:
    """The mean of each number and flag, over the episodes that have it."""
    names = list(dict.fromkeys(name for info in infos for name in info))[:MAX_INFO]
    return {name: statistics.fmean(info[name] for info in infos if name in info) for name in names}


@dataclass
class EvalEpisode:
    """One episode: its seed and its action indices are enough to play it again."""

    seed: int
    score: float = 0.0
    length: int = 0
    cut_short: bool = False
    actions: Annotated[list[int], Field(exclude=True)] = field(default_factory=list)  # checkpoints leave them out
    info: dict[str, float] = field(default_factory=dict)  # the numbers and flags in its last `info`


@dataclass(frozen=True)
class Evaluation:
    episodes: list[EvalEpisode] = field(repr=False)
    baselines: Annotated[list["Baseline"], Field(exclude=True)] = field(default_factory=list, kw_only=True)

    @property
    def returns(self) -> list[float]:
        return [episode.score for episode in self.episodes]

    @property
    def lengths(self) -> list[int]:
        return [episode.length for episode in self.episodes]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def std(self) -> float:
        return statistics.pstdev(self.returns)

    @property
    def cut_short(self) -> int:
        return sum(episode.cut_short for episode in self.episodes)

    @property
    def info(self) -> dict[str, float]:
        return mean_info([episode.info for episode in self.episodes])

    def summary(self) -> dict[str, Any]:
        summary = {name: getattr(self, name) for name in ("returns", "lengths", "mean", "std", "cut_short", "info")}
        return summary | ({"baselines": [x.summary() for x in self.baselines]} if self.baselines else {})

    def __str__(self) -> str:
        cut = f", {self.cut_short} cut short at eval.max_steps" if self.cut_short else ""
        count = len(self.episodes)
        spread = f"± {format_number(self.std)} over {count} episodes" if count > 1 else "in one episode"
        return f"{format_number(self.mean)} {spread}{cut}"

    def __repr__(self) -> str:
        return f"<Evaluation: {self}>"


@dataclass(frozen=True, repr=False)
class Baseline(Evaluation):
    """The same episodes, played in another way."""

    name: str
    difference: float  # the agent's return minus this one's, on average
    ci_low: float | None  # Student's 95% interval of that, which takes two episodes or more
    ci_high: float | None

    @classmethod
    def compare(cls, name: str, baseline: Evaluation, agent: Evaluation) -> "Baseline":
        from scipy import special

        gaps = [ours - theirs for ours, theirs in zip(agent.returns, baseline.returns, strict=True)]
        mean, count = statistics.fmean(gaps), len(gaps)
        if count < 2:
            return cls(baseline.episodes, name, mean, None, None)
        margin = float(special.stdtrit(count - 1, 0.975)) * statistics.stdev(gaps) / math.sqrt(count)
        return cls(baseline.episodes, name, mean, mean - margin, mean + margin)

    @property
    def is_beaten(self) -> bool:
        return (self.difference if self.ci_low is None else self.ci_low) > 0

    def summary(self) -> dict[str, Any]:
        paired = {"difference": self.difference, "ci_low": self.ci_low, "ci_high": self.ci_high}
        return {"name": self.name, **super().summary(), **paired}

    def __repr__(self) -> str:
        return f"<Baseline {self.name}: {self}>"
