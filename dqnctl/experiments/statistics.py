"""Statistics that stay sound with few runs (Agarwal et al. 2021). Scores come by task, with one for each run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

FEWEST_FOR_INTERVAL = 5
RESAMPLES = 20_000
BAND_RESAMPLES = 2000  # for each point of a figure's band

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


def mean_interval(curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the mean at each point, at 95%, from redrawing whole runs. `curves` has a row for each run."""
    return _percentiles(_redrawn_means(curves, np.random.default_rng(0)))


def scaled_by_task(methods: Sequence[Scores]) -> list[Scores]:
    """With each task's lowest score of all methods as 0, and its highest as 1. Where all are equal, they are 1."""
    pooled = {task: np.concatenate([method[task] for method in methods]) for task in methods[0]}
    return [
        {task: [1 - (every.max() - x) / (np.ptp(every) or 1) for x in method[task]] for task, every in pooled.items()}
        for method in methods
    ]


def profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """The share of runs above each threshold. Every task weighs the same."""
    return np.mean([np.greater.outer(runs, thresholds).mean(0) for runs in scores.values()], 0)


def profile_interval(scores: Scores, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At 95%, from redrawing each task's runs."""
    generator, total = np.random.default_rng(0), np.zeros((BAND_RESAMPLES, len(thresholds)))
    for runs in scores.values():
        total += _redrawn_means(np.greater.outer(np.sort(runs), thresholds), generator)
    return _percentiles(total / len(scores))


def probability_of_improvement(first: Scores, second: Scores) -> float | None:
    """That a run of the first beats one of the second, on a task that they share. A tie counts half."""
    pairs = [(first[task], second[task]) for task in first if task in second]
    probabilities = [stats.mannwhitneyu(ours, theirs).statistic / (len(ours) * len(theirs)) for ours, theirs in pairs]
    return float(np.mean(probabilities)) if probabilities else None


def _redrawn_means(rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    counts = generator.multinomial(len(rows), np.full(len(rows), 1 / len(rows)), BAND_RESAMPLES)
    return counts / len(rows) @ rows


def _percentiles(redrawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.percentile(redrawn, [2.5, 97.5], axis=0)
    return low, high
