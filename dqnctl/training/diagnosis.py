"""Watches a run for the usual ways of going wrong, and says once for each what to change."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dqnctl.config import schema
from dqnctl.config.kinds import highest
from dqnctl.config.rules import support
from dqnctl.core.evaluation import Evaluation
from dqnctl.core.formatting import format_number
from dqnctl.core.progress import Best
from dqnctl.core.rescaling import Standardization
from dqnctl.training.loop import Loop

SLACK = 0.5  # values may pass their bounds by this share of the distance between them
NOISE = 3  # and by so many of the network's own units, where those are fitted to the returns
FEWEST_EPISODES = 5  # in a quarter of the run, for a trend
LEAST_GAIN = 0.1  # from one quarter to the next, as a share of the gain since the first


def is_rising(shares: NDArray[np.float64], returns: NDArray[np.float64]) -> bool | None:
    """Whether the last quarter of a run clearly beats the one before. `shares` say when each episode ended."""
    quarters = np.ceil(4 * shares)
    third, last = returns[quarters == 3], returns[quarters == 4]
    if min(len(third), len(last)) < FEWEST_EPISODES:
        return None
    noise = 2 * math.sqrt(third.var(ddof=1) / len(third) + last.var(ddof=1) / len(last))
    first, rounding = returns[quarters == quarters.min()].mean(), 1e-9 * abs(last.mean())
    return bool(last.mean() - third.mean() > max(noise, rounding, LEAST_GAIN * (last.mean() - first)))


class Diagnosis:
    def __init__(self, loop: Loop, note: Callable[[str], None]) -> None:
        self._loop, self._note, self._said = loop, note, set[str]()
        self._rewards = (0.0, 0.0)  # the lowest and the highest so far
        self._discounted = np.zeros(loop.config.env.streams)  # each episode's return from its start
        self._gamma = highest(loop.config.learner.gamma)
        has_fixed_bounds = (
            isinstance(loop.config.network.head, schema.Categorical) and not loop.config.normalizes_rewards
        )
        self._support = support(loop.config) if has_fixed_bounds else None

    def after_step(self) -> None:
        if not (self._support and self._loop.newest):
            return
        (rows, streams, *_), (low, high) = self._loop.newest, self._support
        discounted = self._discounted[streams] * (rows["episode_step"] > 0)
        discounted += rows["reward"] * self._gamma ** (rows["episode_step"] - 1).clip(0)
        for stream in np.flatnonzero(rows["terminal"] | rows["last"]):
            margin = 0.05 * (high - low)
            for value in (discounted[stream], rows["reward"][stream]):
                if not low - margin <= value <= high + margin:
                    self._say(
                        "support",
                        f"An episode had a discounted return of {format_number(value)}, and the categorical head ends "
                        f"at {low:g} and {high:g}. It cannot tell such returns apart. Widen network.head.v_min and "
                        "v_max.",
                    )
            discounted[stream] = 0
        self._discounted[streams] = discounted

    def after_metrics(self, q_mean: float | None) -> None:
        if q_mean is None or self._gamma == 1 or not self._loop.config.learner.values_are_returns:
            return
        if "values" not in self._said and not self._allows(q_mean):
            low, high = self._loop.parts.memory.storage.reward_range()  # looked up only when it matters
            self._rewards = min(low, self._rewards[0]), max(high, self._rewards[1])
            if any(self._rewards) and not self._allows(q_mean):  # without a reward, values are nothing but noise
                low, high = (reward / (1 - self._gamma) for reward in self._rewards)
                advice = (
                    "Such small values are lost in the network's noise. Set learner.normalize_rewards=true."
                    if high - low < 1 and not self._loop.config.normalizes_rewards
                    else "The values are running away. Lower learner.optimizer.lr, raise learner.target.every, or set "
                    "learner.double=true."
                )
                self._say(
                    "values",
                    f"The mean value is {format_number(q_mean)}, and the rewards so far allow only "
                    f"{format_number(low)} to {format_number(high)}. {advice}",
                )

    def after_evaluation(self, evaluation: Evaluation, best: Best, untrained: float | None) -> None:
        if untrained is None:
            return
        drop, noise = best.mean - evaluation.mean, 4 * evaluation.std / math.sqrt(len(evaluation.episodes))
        if best.mean - untrained > noise and drop > max(noise, 0.5 * (best.mean - untrained)):
            self._say(
                "collapse",
                f"The evaluation has fallen from {format_number(best.mean)} at step {best.step:,} to "
                f"{format_number(evaluation.mean)}. The best weights are kept. If it does not recover, lower "
                "learner.optimizer.lr or raise memory.capacity.",
            )

    def _allows(self, value: float) -> bool:
        low, high = (reward / (1 - self._gamma) for reward in self._rewards)
        units = getattr(self._loop.parts.network.head, "rescaling", None)
        scale, noise = (units.scale.item(), NOISE) if isinstance(units, Standardization) else (1, 0)
        if isinstance(head := self._loop.config.network.head, schema.Ensemble):
            high += scale * head.prior / (1 - self._gamma)  # random priors act as a bonus at each step
        return low - (margin := SLACK * (high - low) + noise * scale) <= value <= high + margin

    def _say(self, kind: str, message: str) -> None:
        if kind not in self._said:
            self._said.add(kind)
            self._note(f"Warning at step {self._loop.now:,}: {message}")
