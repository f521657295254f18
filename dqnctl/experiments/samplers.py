"""Optuna samplers that move a population through the space.

All that they know is in the study's trials, so they survive a restart. Optuna's own CMA-ES sampler unpickles its state
from the study instead, which would let a stranger's study.db run code.
"""

import math
from typing import Any

import cmaes
import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

PARTICLES = 6
INERTIA, PULL = 0.5, 1.5
FIRST_SIGMA = 0.25  # of CMA-ES, as a share of each range

Numeric = FloatDistribution | IntDistribution


class _CubeSampler(RandomSampler):
    """Searches the unit cube, which has an axis for each setting."""

    def __init__(self, space: dict[str, BaseDistribution], seed: int) -> None:
        super().__init__(seed)
        self._space = {key: axis for key, axis in space.items() if isinstance(axis, Numeric) and not axis.single()}
        self._seed = seed

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return dict(self._space)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not self._space:
            return {}
        earlier = [past for past in study.get_trials(False)[: trial.number] if past.params.keys() >= self._space.keys()]
        position = self._propose(study, trial.number, earlier, np.random.default_rng([self._seed, trial.number]))
        return {key: _value(axis, share) for (key, axis), share in zip(self._space.items(), position, strict=True)}

    def _propose(
        self, study: Study, number: int, earlier: list[FrozenTrial], generator: np.random.Generator
    ) -> np.ndarray:
        raise NotImplementedError

    def _position(self, trial: FrozenTrial) -> np.ndarray:
        scaled = [
            [math.log(x) if axis.log else x for x in (trial.params[key], axis.low, axis.high)]
            for key, axis in self._space.items()
        ]
        return np.array([(value - low) / (high - low) for value, low, high in scaled])


class SwarmSampler(_CubeSampler):
    """Particle-swarm search (Kennedy and Eberhart 1995). Trial n moves particle n mod 6."""

    def _propose(
        self, study: Study, number: int, earlier: list[FrozenTrial], generator: np.random.Generator
    ) -> np.ndarray:
        visited = [past for past in earlier if past.number % PARTICLES == number % PARTICLES]
        position = generator.random(len(self._space))
        if not (visited and (best := _best(study, earlier))):
            return position
        here = self._position(visited[-1])
        velocity = INERTIA * (here - self._position(visited[-2]) if visited[1:] else (position - here) / 2)
        for attractor in (_best(study, visited) or best, best):
            velocity += PULL * generator.random(len(here)) * (self._position(attractor) - here)
        return (here + velocity).clip(0, 1)


class CmaEsSampler(_CubeSampler):
    """CMA-ES (Hansen 2016). Trials make generations in the order in which they end, pruned ones included."""

    def _propose(
        self, study: Study, number: int, earlier: list[FrozenTrial], generator: np.random.Generator
    ) -> np.ndarray:
        axes, seed = len(self._space), int(generator.integers(2**31))
        optimizer = cmaes.CMA(np.full(axes, 0.5), FIRST_SIGMA, np.tile([0.0, 1.0], (axes, 1)), seed=seed)
        scored = [past for past in earlier if past.state in (TrialState.COMPLETE, TrialState.PRUNED)]
        scored.sort(key=lambda past: (past.datetime_complete, past.number))
        for end in range(size := optimizer.population_size, len(scored) + 1, size):
            ranked = sorted(scored[end - size : end], key=lambda past: _fitness(study, past), reverse=True)
            optimizer.tell([(self._position(past), rank) for rank, past in enumerate(ranked)])
        return optimizer.ask()


def gain(study: Study, score: float | None) -> float:
    """The score with its sign turned, if need be, so that more is better."""
    return (-1 if study.direction == StudyDirection.MINIMIZE else 1) * (score or 0)


def _fitness(study: Study, trial: FrozenTrial) -> tuple[bool, int, float]:
    """Scores from different steps do not compare, so a trial that got further ranks higher."""
    is_complete = trial.state == TrialState.COMPLETE
    return is_complete, 0 if is_complete else trial.last_step or 0, gain(study, trial.value)


def _best(study: Study, trials: list[FrozenTrial]) -> FrozenTrial | None:
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    return max(complete, key=lambda trial: gain(study, trial.value), default=None)


def _value(axis: Numeric, share: float) -> float:
    value = axis.low * (axis.high / axis.low) ** share if axis.log else axis.low + share * (axis.high - axis.low)
    return min(axis.high, max(axis.low, round(value) if isinstance(axis, IntDistribution) else float(value)))
