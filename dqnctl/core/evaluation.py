"""The outcome of playing whole episodes."""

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
        return {name: getattr(self, name) for name in ("returns", "lengths", "mean", "std", "cut_short", "info")}

    def __str__(self) -> str:
        cut = f", {self.cut_short} cut short at eval.max_steps" if self.cut_short else ""
        count = len(self.episodes)
        spread = f"± {format_number(self.std)} over {count} episodes" if count > 1 else "in one episode"
        return f"{format_number(self.mean)} {spread}{cut}"

    def __repr__(self) -> str:
        return f"<Evaluation: {self}>"
