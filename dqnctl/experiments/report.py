"""Compares groups of runs."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dqnctl.config.atari import registration
from dqnctl.errors import InputError
from dqnctl.experiments import statistics
from dqnctl.loggers.records import Record, find_records, grouped

CREDIT = "Random and human scores: Wang et al. 2016, as listed in DeepMind's DQN Zoo (Apache-2.0)."


def report(runs: str | Path | Iterable[str | Path], area: bool = False) -> dict[str, Any]:
    """By each run's final evaluation or, with `area`, by the mean height of its curve of evaluations."""
    records = find_records([runs] if isinstance(runs, str | Path) else runs)
    scores = {record.folder: score for record in records if (score := _score(record, area)) is not None}
    scored = [record for record in records if record.folder in scores]
    if not scored:
        raise InputError("None of these runs has a final evaluation yet. Finish them with `dqnctl load`.")
    # Games can be pooled, once they are on one scale. Other envs' returns cannot.
    normalized = all(_baselines(record) for record in scored)
    groups, by_task = [], []
    for group in grouped(scored, ignored=["env.id"] * normalized):
        listed, tasks = [], defaultdict[str, list[float]](list)
        for record in group.records:
            raw, env = scores[record.folder], record.settings["env.id"]
            random, human = (normalized and _baselines(record)) or (0, 1)
            tasks[env].append((raw - random) / (human - random))
            listed.append({"run": str(record.folder), "env": env, "return": raw, "score": tasks[env][-1]})
        low, high = statistics.interval(tasks)
        by_task.append(tasks)
        groups.append(
            {
                "name": group.name,
                "runs": len(listed),
                "mean": float(np.mean([run["score"] for run in listed])),
                "iqm": float(statistics.iqm(*tasks.values())),
                "ci_low": low,
                "ci_high": high,
                "interval": "bootstrap" if statistics.has_interval(tasks) else "range",
                "settings": group.differences,
                "scores": listed,
            }
        )
    for entry, own in zip(groups, by_task, strict=True):
        entry["beats"] = [
            None if other is own else statistics.probability_of_improvement(own, other) for other in by_task
        ]
    return {
        "metric": "area" if area else "final",
        "human_normalized": normalized,
        "credit": CREDIT if normalized else None,
        "groups": groups,
        "left_out": [str(record.folder) for record in records if record.folder not in scores],
    }


def _score(record: Record, area: bool) -> float | None:
    evals = record.table("evals")
    steps, means = evals.get("step", np.zeros(0)), evals.get("mean", np.zeros(0))
    if not len(means) or not (record.has_ended or steps[-1] >= record.settings["run.steps"]):
        return None
    if not area or len(means) == 1:
        return float(means[-1])
    # A run that stopped early on its goal counts as staying there, so that being quick does not cost it.
    steps, means = np.append(steps, max(steps[-1], record.settings["run.steps"])), np.append(means, means[-1])
    return float(np.average((means[1:] + means[:-1]) / 2, weights=np.diff(steps)))


def _baselines(record: Record) -> tuple[float, float] | None:
    game = registration(record.settings["env.id"])
    return _atari_scores().get(game["game"].replace("_", "")) if game else None


@cache
def _atari_scores() -> dict[str, tuple[float, float]]:
    with Path(__file__).with_name("atari_scores.csv").open(encoding="utf-8") as file:
        return {row["game"].lower(): (float(row["random"]), float(row["human"])) for row in csv.DictReader(file)}
