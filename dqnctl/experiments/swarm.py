"""Particle-swarm search (Kennedy and Eberhart 1995) as an Optuna sampler."""

import math
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler
from optuna.trial import FrozenTrial, TrialState

PARTICLES = 6
INERTIA, PULL = 0.5, 1.5

Numeric = FloatDistribution | IntDistribution


class SwarmSampler(RandomSampler):
    """Trial n moves particle n mod 6. All that it knows is in the study's trials, so it survives a restart."""

    def __init__(self, space: dict[str, BaseDistribution], seed: int) -> None:
        super().__init__(seed)
        self._space, self._seed = (
            {key: x for key, x in space.items() if isinstance(x, Numeric) and not x.single()},
            seed,
        )

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return dict(self._space)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        generator = np.random.default_rng([self._seed, trial.number])
        earlier = [past for past in study.get_trials(False)[: trial.number] if past.params.keys() >= self._space.keys()]
        own = [past for past in earlier if past.number % PARTICLES == trial.number % PARTICLES]
        position = generator.random(len(self._space))
        if own and (best := _best(earlier)):
            here = self._place(own[-1])
            velocity = INERTIA * (here - self._place(own[-2]) if own[1:] else (position - here) / 2)
            for attractor in (_best(own) or best, best):
                velocity += PULL * generator.random(len(here)) * (self._place(attractor) - here)
            position = (here + velocity).clip(0, 1)
        return {key: _value(axis, share) for (key, axis), share in zip(self._space.items(), position, strict=True)}

    def _place(self, trial: FrozenTrial) -> np.ndarray:
        """In the unit cube."""
        scaled = [
            [math.log(x) if axis.log else x for x in (trial.params[key], axis.low, axis.high)]
            for key, axis in self._space.items()
        ]
        return np.array([(value - low) / (high - low) for value, low, high in scaled])


def _best(trials: list[FrozenTrial]) -> FrozenTrial | None:
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    return max(complete, key=lambda trial: trial.value or 0, default=None)


def _value(axis: Numeric, share: float) -> float:
    value = axis.low * (axis.high / axis.low) ** share if axis.log else axis.low + share * (axis.high - axis.low)
    return min(axis.high, max(axis.low, round(value) if isinstance(axis, IntDistribution) else float(value)))
