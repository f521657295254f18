"""Statistics that stay sound with few runs (Agarwal et al. 2021). Scores come by task, with one for each run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

FEWEST_FOR_INTERVAL = 5
RESAMPLES = 20_000

Scores = Mapping[str, Sequence[float]]


def iqm(*by_task: Any, axis: int = -1) -> Any:
    """The mean of the middle half of all scores together."""
    return stats.trim_mean(np.concatenate(by_task, axis), 0.25, axis)


def has_interval(scores: Scores) -> bool:
    counts = [len(runs) for runs in scores.values()]
    return sum(counts) >= FEWEST_FOR_INTERVAL and min(counts) > 1


def interval(scores: Scores) -> tuple[float, float]:
    """Of the IQM, at 95%, from redrawing each task's runs. With too few runs for that, their range."""
    samples = [np.sort(runs) for runs in scores.values()]  # so that the order of the runs does not matter
    if not has_interval(scores):
        return float(min(runs[0] for runs in samples)), float(max(runs[-1] for runs in samples))
    bounds = stats.bootstrap(samples, iqm, n_resamples=RESAMPLES, batch=1000, method="percentile", rng=0)
    return float(bounds.confidence_interval.low), float(bounds.confidence_interval.high)


def probability_of_improvement(first: Scores, second: Scores) -> float | None:
    """That a run of the first beats one of the second, on a task that they share. A tie counts half."""
    pairs = [(first[task], second[task]) for task in first if task in second]
    probabilities = [stats.mannwhitneyu(ours, theirs).statistic / (len(ours) * len(theirs)) for ours, theirs in pairs]
    return float(np.mean(probabilities)) if probabilities else None
