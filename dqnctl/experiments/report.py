"""Compares groups of runs."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from dqnctl.config.atari import registration
from dqnctl.errors import InputError
from dqnctl.experiments import statistics
from dqnctl.experiments.metrics import require_metric, unknown_metric
from dqnctl.experiments.outcomes import Outcome, evaluation_names, named_outcome, trained_outcome
from dqnctl.loggers.records import INFO, RETURN, Group, Record, find_records, grouped

CREDIT = "Random and human scores: Wang et al. 2016, as listed in DeepMind's DQN Zoo (Apache-2.0)."


def report(
    runs: str | Path | Iterable[str | Path], area: bool = False, metric: str = RETURN, evaluation: str | None = None
) -> dict[str, Any]:
    """By each run's final evaluation, the mean height of its curve of evaluations (`area`), or a named `evaluation`.

    `metric` is `return`, or a number from the env's `info`, as in `info.cost`.
    """
    records = find_records([runs] if isinstance(runs, str | Path) else runs)
    found = _outcomes(records, area, metric, evaluation)
    outcomes = {replace(record, evaluation=outcome.conditions): outcome for record, outcome in found.items()}
    # Games can be pooled, once they are on one scale. Other envs' returns cannot.
    normalized = metric == RETURN and all(_reference_scores(outcome.env) for outcome in outcomes.values())

    def score(env: str, scores: dict[str, float]) -> float:
        random, human = (normalized and _reference_scores(env)) or (0, 1)
        return (scores[metric] - random) / (human - random)

    groups = grouped(list(outcomes), ignored=["env.id"] * normalized)
    entries = [_entry(group, outcomes, metric, score) for group in groups]
    rivals = [
        (_by_env(entry["scores"]), outcomes[x.records[0]].overrides) for entry, x in zip(entries, groups, strict=True)
    ]
    for entry, (ours, overrides) in zip(entries, rivals, strict=True):
        entry["beats"] = [
            None if theirs is ours or other != overrides else statistics.probability_of_improvement(ours, theirs)
            for theirs, other in rivals
        ]
    counted = {record for group in groups for record in group.records}
    return {
        "metric": "named" if evaluation else "area" if area else "final",
        "scored_by": metric,
        "evaluation": evaluation,
        "human_normalized": normalized,
        "credit": CREDIT if normalized else None,
        "groups": entries,
        "left_out": [str(record.folder) for record in records if record not in found],
        "copies": [str(record.folder) for record in outcomes if record not in counted],
    }


def _outcomes(records: list[Record], area: bool, metric: str, evaluation: str | None) -> dict[Record, Outcome]:
    require_metric(metric)
    if area and evaluation:
        raise InputError("A named evaluation has no curve to take the area of. Give either --area or --eval.")
    found = {x: named_outcome(x, evaluation) if evaluation else trained_outcome(x, area) for x in records}
    if not (outcomes := {record: outcome for record, outcome in found.items() if outcome}):
        if not evaluation:
            raise InputError("None of these runs has a final evaluation yet. Finish them with `dqnctl load`.")
        if evaluation in (names := sorted({name for record in records for name in evaluation_names(record)})):
            raise InputError(
                f"{evaluation!r} is from before the end of each run. Finish them, and evaluate them again."
            )
        raise InputError(
            f"None of these runs has an evaluation named {evaluation!r}. They have: {', '.join(names) or 'none'}."
        )
    if not (scored := {record: outcome for record, outcome in outcomes.items() if metric in outcome.scores}):
        raise unknown_metric(metric, (name for x in outcomes.values() for name in x.scores), "these runs' evaluations")
    return scored


def _entry(
    group: Group, outcomes: dict[Record, Outcome], metric: str, score: Callable[[str, dict[str, float]], float]
) -> dict[str, Any]:
    ours = [outcomes[record] for record in group.records]
    runs: list[dict[str, Any]] = [
        {"run": str(record.folder), "env": x.env, "return": x.scores.get(RETURN), "score": score(x.env, x.scores)}
        | {"steps": x.steps, "cut_short": x.cut_short}
        for record, x in zip(group.records, ours, strict=True)
    ]
    tasks, mean = _by_env(runs), fmean(run["score"] for run in runs)
    low, high = statistics.interval(tasks)
    baselines = []
    # A mean over only some of the runs would not compare with the group's.
    for name in [name for name in ours[0].baselines if all(metric in x.baselines.get(name, {}) for x in ours)]:
        theirs = [score(x.env, x.baselines[name]) for x in ours]
        above = sum(run["score"] > other for run, other in zip(runs, theirs, strict=True))
        baselines.append({"name": name, "mean": fmean(theirs), "difference": mean - fmean(theirs), "runs_above": above})
    shared = [name for name in ours[0].scores if name != RETURN and all(name in x.scores for x in ours)]
    return {
        "name": group.name,
        "envs": list(tasks),
        "runs": len(runs),
        "steps": [extreme(x.steps for x in ours) for extreme in (min, max)],
        "cut_short": sum(bool(x.cut_short) for x in ours),
        "mean": mean,
        "iqm": float(statistics.iqm(*tasks.values())),
        "ci_low": low,
        "ci_high": high,
        "interval": "bootstrap" if statistics.has_interval(tasks) else "range",
        "info": {name.removeprefix(INFO): fmean(x.scores[name] for x in ours) for name in shared},
        "baselines": baselines,
        "settings": group.differences,
        "scores": runs,
    }


def _by_env(runs: list[dict[str, Any]]) -> statistics.Scores:
    scores = defaultdict(list)
    for run in runs:
        scores[run["env"]].append(run["score"])
    return scores


def _reference_scores(env: str) -> tuple[float, float] | None:
    """Of random play and of a human."""
    game = registration(env)
    return _atari_scores().get(game["game"].replace("_", "")) if game else None


@cache
def _atari_scores() -> dict[str, tuple[float, float]]:
    with Path(__file__).with_name("atari_scores.csv").open(encoding="utf-8") as file:
        return {row["game"].lower(): (float(row["random"]), float(row["human"])) for row in csv.DictReader(file)}
