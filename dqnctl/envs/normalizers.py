"""The statistics of Gymnasium's normalising wrappers."""

from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

NormalizerStats = list[dict[str, Any]]
"""`mean`, `var` and `count` for each such wrapper, the outermost first. One of rewards also has `discounted`."""


def layers(env: gymnasium.Env[Any, Any]) -> Iterator[gymnasium.Wrapper[Any, Any, Any, Any]]:
    """The wrappers, the outermost first."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


class Normalizers:
    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self._wrappers: list[Any] = [x for x in layers(env) if isinstance(x, NormalizeObservation | NormalizeReward)]
        self._moments = [x.return_rms if isinstance(x, NormalizeReward) else x.obs_rms for x in self._wrappers]

    def __len__(self) -> int:
        return len(self._wrappers)

    def read(self) -> NormalizerStats:
        found = [{"mean": x.mean, "var": x.var, "count": x.count} for x in self._moments]  # which are never changed
        for wrapper, entry in zip(self._wrappers, found, strict=True):
            if isinstance(wrapper, NormalizeReward):
                entry["discounted"] = wrapper.discounted_reward
        return found

    def write(self, statistics: NormalizerStats) -> None:
        for wrapper, moments, entry in zip(self._wrappers, self._moments, statistics, strict=False):
            moments.mean, moments.var = (np.array(entry[name], moments.mean.dtype) for name in ("mean", "var"))
            moments.count = entry["count"]
            if "discounted" in entry:
                wrapper.discounted_reward = np.array(entry["discounted"])

    def freeze(self, statistics: NormalizerStats) -> None:
        self.write(statistics)
        for wrapper in self._wrappers:
            wrapper.update_running_mean = False


def pooled(by_stream: Sequence[NormalizerStats]) -> NormalizerStats:
    """Each stream keeps its own, and an agent gets those of all together."""
    together = []
    for entries in zip(*filter(None, by_stream), strict=True):
        means, variances, counts = (np.array([x[name] for x in entries], float) for name in ("mean", "var", "count"))
        mean = np.average(means, 0, counts)
        variance = np.average(variances + (means - mean) ** 2, 0, counts)
        together.append({"mean": mean.tolist(), "var": variance.tolist(), "count": counts.mean().item()})
    return together
