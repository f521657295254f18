"""Compares groups of runs."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dqnctl.checkpointing.header import read_header
from dqnctl.config.atari import registration
from dqnctl.core.folder import CHECKPOINT
from dqnctl.errors import InputError
from dqnctl.experiments import statistics
from dqnctl.loggers.records import Record, find_records, grouped

CREDIT = "Random and human scores: Wang et al. 2016, as listed in DeepMind's DQN Zoo (Apache-2.0)."


class Outcome(NamedTuple):
    value: float
    steps: int
    cut_short: int  # episodes of the final evaluation


def report(runs: str | Path | Iterable[str | Path], area: bool = False) -> dict[str, Any]:
    """By each run's final evaluation or, with `area`, by the mean height of its curve of evaluations."""
    records = find_records([runs] if isinstance(runs, str | Path) else runs)
    outcomes = {record: outcome for record in records if (outcome := _outcome(record, area))}
    if not (scored := list(outcomes)):
        raise InputError("None of these runs has a final evaluation yet. Finish them with `dqnctl load`.")
    # Games can be pooled, once they are on one scale. Other envs' returns cannot.
    normalized = all(_baselines(record) for record in scored)
    groups, by_task, found = [], [], grouped(scored, ignored=["env.id"] * normalized)
    counted = {record for group in found for record in group.records}
    for group in found:
        listed, tasks = [], defaultdict[str, list[float]](list)
        for record in group.records:
            (raw, steps, cut_short), env = outcomes[record], record.identity.settings["env.id"]
            random, human = (normalized and _baselines(record)) or (0, 1)
            tasks[env].append((raw - random) / (human - random))
            listed.append({"run": str(record.folder), "env": env, "return": raw, "score": tasks[env][-1]})
            listed[-1] |= {"steps": steps, "cut_short": cut_short}
        low, high = statistics.interval(tasks)
        by_task.append(tasks)
        groups.append(
            {
                "name": group.name,
                "envs": list(tasks),
                "runs": len(listed),
                "steps": [extreme(run["steps"] for run in listed) for extreme in (min, max)],
                "cut_short": sum(bool(run["cut_short"]) for run in listed),
                "mean": float(np.mean([run["score"] for run in listed])),
                "iqm": float(statistics.iqm(*tasks.values())),
                "ci_low": low,
                "ci_high": high,
                "interval": "bootstrap" if statistics.has_interval(tasks) else "range",
                "settings": group.differences,
                "scores": listed,
            }
        )
    for entry, ours in zip(groups, by_task, strict=True):
        entry["beats"] = [
            None if other is ours else statistics.probability_of_improvement(ours, other) for other in by_task
        ]
    return {
        "metric": "area" if area else "final",
        "human_normalized": normalized,
        "credit": CREDIT if normalized else None,
        "groups": groups,
        "left_out": [str(record.folder) for record in records if record not in outcomes],
        "copies": [str(record.folder) for record in scored if record not in counted],
    }


def _outcome(record: Record, area: bool) -> Outcome | None:
    """None unless the run has ended, and its last weights were evaluated."""
    evals, budget = record.table("evals"), record.identity.settings["run.steps"]
    steps, means = evals.get("step", np.zeros(0)), evals.get("mean", np.zeros(0))
    if not len(means) or steps[-1] < max(record.table("metrics").get("step", []), default=0):
        return None
    if not record.identity.settings["eval.episodes"] or not (record.stopped_by or steps[-1] >= budget):
        return None
    value, reached = means[-1], int(steps[-1])
    if area and steps[0] < reached:
        if not record.stopped_early:  # one that stopped on its goal counts as staying there, so speed does not cost it
            steps, means = np.append(steps, max(reached, budget)), np.append(means, value)
        value = np.average((means[1:] + means[:-1]) / 2, weights=np.diff(steps))
    return Outcome(float(value), reached, _cut_short(record, evals.get("cut_short", [np.nan])[-1]))


def _cut_short(record: Record, logged: float) -> int:
    if not np.isnan(logged):
        return int(logged)
    with suppress(InputError):  # format 2 noted it only in the checkpoint
        train_state = read_header(record.folder / CHECKPOINT).train_state
        if train_state and train_state.evaluation:
            return train_state.evaluation.cut_short
    return 0


def _baselines(record: Record) -> tuple[float, float] | None:
    game = registration(record.settings["env.id"])
    return _atari_scores().get(game["game"].replace("_", "")) if game else None


@cache
def _atari_scores() -> dict[str, tuple[float, float]]:
    with Path(__file__).with_name("atari_scores.csv").open(encoding="utf-8") as file:
        return {row["game"].lower(): (float(row["random"]), float(row["human"])) for row in csv.DictReader(file)}
