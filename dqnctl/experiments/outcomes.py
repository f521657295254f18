"""What each run achieved: in its final evaluation, along its curve, or in an evaluation that was kept by name."""

import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from dqnctl.checkpointing.header import read_header
from dqnctl.config.fields import flat, scope_of
from dqnctl.config.layer import read_overrides
from dqnctl.config.scopes import Defines
from dqnctl.core.folder import BEST, CHECKPOINT, EVALUATIONS, LAST
from dqnctl.errors import InputError
from dqnctl.loggers.records import INFO, RETURN, Record, listed

FINISHED = ("steps", "return", "time", "convergence")

Scores = dict[str, float]
"""By metric: `return`, and `info.NAME`."""


@dataclass(frozen=True)
class Outcome:
    scores: Scores
    env: str
    steps: int
    cut_short: int  # episodes
    overrides: dict[str, Any] = field(default_factory=dict)  # that a named evaluation ran with
    conditions: str | None = None  # all that must be equal for two named evaluations to be pooled
    baselines: dict[str, Scores] = field(default_factory=dict)


class _Played(BaseModel):
    name: str = ""  # of a baseline
    mean: float
    info: dict[str, float | None] = {}

    def scores(self) -> Scores:
        info = {INFO + name: value for name, value in self.info.items() if value is not None}
        return {metric: value for metric, value in ({RETURN: self.mean} | info).items() if np.isfinite(value)}


class _Kept(_Played):
    returns: list[float]
    cut_short: int = 0
    step: int
    weights: str
    seed: int
    overrides: list[str] = []
    baselines: list[_Played] = []


def trained_outcome(record: Record, area: bool) -> Outcome | None:
    """None unless the run has ended, and its last weights were evaluated."""
    evals, settings = record.table("evals"), record.identity.settings
    steps = evals.get("step", np.zeros(0))
    if not len(steps) or steps[-1] < max(record.table("metrics").get("step", []), default=0):
        return None
    if not settings["eval.episodes"] or not (record.stopped_by or steps[-1] >= settings["run.steps"]):
        return None
    curves = {
        RETURN if name == "mean" else name: x for name, x in evals.items() if name == "mean" or name.startswith(INFO)
    }
    scores = {
        metric: _mean_height(record, steps, curve) if area else float(curve[-1])
        for metric, curve in curves.items()
        if np.isfinite(curve[-1])
    }
    return Outcome(scores, settings["env.id"], int(steps[-1]), _cut_short(record, evals.get("cut_short", [np.nan])[-1]))


def named_outcome(record: Record, name: str) -> Outcome | None:
    """None unless the run has ended, and the evaluation is of weights that it still has."""
    if name not in evaluation_names(record) or record.stopped_by not in FINISHED:
        return None
    path = record.folder / EVALUATIONS / f"{name}.json"
    try:
        kept = _Kept.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        raise InputError(
            f"{path} is not a whole evaluation. Evaluate {shlex.quote(str(record.folder))} again."
        ) from None
    weights = Path(kept.weights).name
    file = record.folder / (CHECKPOINT if weights == Path(CHECKPOINT).name else weights)
    if file.is_file() and read_header(file).step != kept.step:
        return None
    given = sorted(flat(read_overrides(kept.overrides).values))
    overrides = {key: value for key, value in given if scope_of(key).defines != Defines.EXECUTION}
    which = {BEST: "the best weights", LAST: "the last weights"}.get(weights, weights)
    conditions = f"{len(kept.returns)} episodes from seed {kept.seed} with {which}, {listed(overrides)}".rstrip(", ")
    env = overrides.get("env.id", record.identity.settings["env.id"])
    baselines = {baseline.name: baseline.scores() for baseline in kept.baselines}
    return Outcome(kept.scores(), env, kept.step, kept.cut_short, overrides, conditions, baselines)


def evaluation_names(record: Record) -> list[str]:
    return sorted(path.stem for path in (record.folder / EVALUATIONS).glob("*.json"))


def _mean_height(record: Record, steps: np.ndarray, curve: np.ndarray) -> float:
    steps, curve = steps[np.isfinite(curve)], curve[np.isfinite(curve)]
    if steps[0] == steps[-1]:
        return float(curve[-1])
    if not record.stopped_early:  # one that stopped on its goal counts as staying there, so speed does not cost it
        steps, curve = (
            np.append(steps, max(steps[-1], record.identity.settings["run.steps"])),
            np.append(curve, curve[-1]),
        )
    return float(np.average((curve[1:] + curve[:-1]) / 2, weights=np.diff(steps)))


def _cut_short(record: Record, logged: float) -> int:
    if not np.isnan(logged):
        return int(logged)
    with suppress(InputError):  # format 2 noted it only in the checkpoint
        train_state = read_header(record.folder / CHECKPOINT).train_state
        if train_state and train_state.evaluation:
            return train_state.evaluation.cut_short
    return 0
