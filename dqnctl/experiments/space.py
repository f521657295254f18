"""A preset's `tune.space`, in Optuna's terms."""

import json
import math
import random
from collections.abc import Iterator
from itertools import product
from typing import Any

from optuna import pruners, samplers
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from dqnctl.config import schema
from dqnctl.errors import InputError
from dqnctl.experiments.samplers import CmaEsSampler, SwarmSampler

MAX_GRID = 100_000


class Space:
    """A choice from a list is searched as its index, so that a list may hold anything."""

    def __init__(self, tune: schema.Tune) -> None:
        self._tune, self.axes = tune, tune.space
        self.distributions = {key: self._distribution(key, axis) for key, axis in tune.space.items()}

    def values(self, params: dict[str, Any]) -> dict[str, Any]:
        return {
            key: axis[params[key]] if isinstance(axis, list) else _short(params[key]) for key, axis in self.axes.items()
        }

    def extremes(self) -> Iterator[dict[str, Any]]:
        """Each listed value and each end of a range, on its own."""
        for key, axis in self.axes.items():
            yield from ({key: value} for value in (axis if isinstance(axis, list) else (axis.low, axis.high)))

    def grid(self, seed: int) -> list[dict[str, int]]:
        """Every combination, shuffled, so that a part of them is spread evenly."""
        lists = {key: range(len(axis)) for key, axis in self.axes.items() if isinstance(axis, list)}
        if len(lists) < len(self.axes) or math.prod(map(len, lists.values())) > MAX_GRID:
            raise InputError(f"A grid needs a list for each key of tune.space, and at most {MAX_GRID:,} combinations.")
        points = [dict(zip(lists, point, strict=True)) for point in product(*lists.values())]
        return random.Random(seed).sample(points, len(points))

    def sampler(self, seed: int) -> samplers.BaseSampler:
        match self._tune.sampler:
            case "tpe":
                return samplers.TPESampler(seed=seed, constant_liar=True)
            case "cmaes":
                return CmaEsSampler(self.distributions, seed)
            case "pso":
                return SwarmSampler(self.distributions, seed)
        return samplers.RandomSampler(seed)

    def pruner(self, evaluations: int) -> pruners.BasePruner:
        return {
            "none": pruners.NopPruner(),
            "median": pruners.MedianPruner(n_startup_trials=4),
            "successive_halving": pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2),
            "hyperband": pruners.HyperbandPruner(min_resource=1, max_resource=max(1, evaluations)),
        }[self._tune.pruner]

    def _distribution(self, key: str, axis: list[Any] | schema.Span) -> BaseDistribution:
        if isinstance(axis, list):
            ordered = self._tune.sampler in ("cmaes", "pso")  # which move only along numbers
            return IntDistribution(0, len(axis) - 1) if ordered else CategoricalDistribution(range(len(axis)))
        if axis.low >= axis.high or (axis.log and axis.low <= 0):
            raise InputError(f"In tune.space, {key} needs low below high and, with log, above 0.")
        if isinstance(axis.low, int) and isinstance(axis.high, int):
            return IntDistribution(axis.low, axis.high, axis.log)
        return FloatDistribution(axis.low, axis.high, axis.log)


def as_overrides(values: dict[str, Any]) -> list[str]:
    return [f"{key}={json.dumps(value)}" for key, value in values.items()]


def _short(number: float) -> float:
    return number if isinstance(number, int) else float(f"{number:.4g}")
