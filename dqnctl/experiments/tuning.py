"""Searches a preset's `tune.space`, then tries the best few on fresh seeds."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from dqnctl.config import schema
from dqnctl.config.presets import Preset, load_preset, run_name
from dqnctl.core import folder as folders
from dqnctl.core import user_code
from dqnctl.core.formatting import format_number
from dqnctl.core.pinned import PinnedFolder
from dqnctl.core.progress import RunWarning, Watcher
from dqnctl.distributed.cluster import refuse_unreachable
from dqnctl.errors import InputError, RunError
from dqnctl.experiments.metrics import require_metric, unknown_metric
from dqnctl.experiments.pool import Pool, open_pool, placed
from dqnctl.experiments.samplers import gain
from dqnctl.experiments.space import Space, as_overrides
from dqnctl.experiments.study import FINALS, HISTORY, IMPORTANCE, WINNER, StudyFolder, claim, started_with
from dqnctl.loggers.records import INFO, RETURN
from dqnctl.planning.continuation import plan_again
from dqnctl.planning.plan import Plan
from dqnctl.training.jobs import Job
from dqnctl.viz.search import write_history, write_importance

FINALISTS, FRESH_SEEDS = 3, 3
ENDED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)


@dataclass(frozen=True)
class TuneResult:
    study: Path
    trials: int
    pruned: int
    steps_saved: float  # the share that pruning spared
    best_value: float | None  # on fresh seeds
    best_settings: dict[str, Any]
    best_preset: Path | None
    stopped_by: str | None  # a signal

    def summary(self) -> dict[str, Any]:
        return {name: str(value) if isinstance(value, Path) else value for name, value in vars(self).items()}


def tune(
    preset: Preset,
    overrides: Iterable[str] = (),
    trials: int = 30,
    out: str | Path | None = None,
    jobs: int | None = None,
    watcher: Watcher | None = None,
    cluster: str | None = None,
) -> TuneResult:
    """A study that is already in `out` goes on until it has so many trials."""
    out, watcher = None if out is None else Path(out), watcher or Watcher()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    search = _Search(preset, list(overrides), watcher, *started_with(out))
    refuse_unreachable(cluster)
    folder = claim(out, f"tune-{run_name(preset, search.base.config.env.id)}")
    with (
        folders.locked(folder) as pinned,
        warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning),
        open_pool(search.base, max(trials, FINALISTS * FRESH_SEEDS), jobs, cluster, watcher) as pool,
    ):
        return search.run(pinned, trials, pool)


class _Search:
    def __init__(
        self, preset: Preset, overrides: list[str], watcher: Watcher, asked: dict[str, Any], format: int
    ) -> None:
        self._preset, self._overrides, self._watcher = preset, overrides, watcher
        self._asked, self._format = asked, format
        self.base, settings = plan_again(preset, overrides, asked, format, watcher.note), load_preset(preset, overrides)
        self._tune = settings.config.tune
        if not self._tune.space:
            raise InputError(
                "There is no tune.space to search. Add one, as in `tune: {space: {learner.n_step: [1, 3]}}`."
            )
        if not self.base.config.eval.episodes or "run.seed" in self._tune.space:
            raise InputError(
                "Tuning goes by evaluations on seeds that it picks: it needs eval.episodes, and no run.seed."
            )
        try:
            require_metric(self._tune.objective)
        except InputError as error:
            raise settings.error(str(error), "tune.objective") from None
        try:
            self._space = Space(self._tune)
            self._grid = self._space.grid(self.base.config.run.seed) if self._tune.sampler == "grid" else None
            # Checked against the schema only, since one value may need another to make sense.
            extremes = [load_preset(preset, [*overrides, *as_overrides(x)]) for x in self._space.extremes()]
        except InputError as error:
            raise settings.error(f"tune.space cannot be searched. {error}", "tune.space") from None
        user_code.trust({name for extreme in extremes for name in extreme.named_code}, remember=True)
        self._code = sorted({name for extreme in [settings, *extremes] for name in extreme.config.code})
        self._running: dict[Job, optuna.Trial] = {}

    def run(self, folder: PinnedFolder, trials: int, pool: Pool) -> TuneResult:
        self._folder = StudyFolder(folder, self._tune.direction)
        self._study = self._open_study()
        left = max(0, min(trials, len(self._grid or range(trials))) - len(self._ended()))
        self._watcher.note(f"Searching with {left} trials in {folder.name}, {pool.size} at a time")
        for job in pool.run(self._trials(left), left, self._keeps_going):
            self._conclude(job)
        self._draw()
        values, mean = ({}, None) if pool.stopped_by else self._finals(pool)
        best = None if pool.stopped_by else self._write_winner(values)
        ended = self._ended()
        spent, budget = (sum(trial.user_attrs.get(name, 0) for trial in ended) for name in ("spared", "budget"))
        pruned = sum(trial.state == TrialState.PRUNED for trial in ended)
        return TuneResult(folder.name, len(ended), pruned, spent / max(1, budget), mean, values, best, pool.stopped_by)

    def _plan(self, values: dict[str, Any], *more: str) -> Plan:
        overrides = [*self._overrides, *as_overrides(values), *more]
        with warnings.catch_warnings(action="ignore", category=RunWarning):  # the base plan has said it all
            return plan_again(self._preset, overrides, self._asked, self._format, note=lambda _: None)

    def _require_same(self) -> None:
        """Checked before each trial, since workers import a file anew when it is edited."""
        self._folder.require_same(self.base.values(), self._tune, user_code.fingerprints(self._code))

    def _open_study(self) -> optuna.Study:
        config, study = self.base.config, self._folder.study
        self._require_same()
        self._folder.refuse_other_trials()
        for trial in study.get_trials(False, [TrialState.RUNNING]):  # a kill or a signal cut them off
            optuna.Trial(study, trial._trial_id).set_user_attr("cut_off", True)
            study.tell(trial.number, state=TrialState.FAIL)
            study.enqueue_trial(trial.params)
        # Seeded by how far the study is, or it would draw its first trials again.
        study.sampler = self._space.sampler((config.run.seed + len(study.trials)) % 2**32)
        study.pruner = self._space.pruner(config.run.steps // (config.eval.every or config.run.steps))
        return study

    def _ended(self) -> list[FrozenTrial]:
        return [trial for trial in self._study.get_trials(False, ENDED) if not trial.user_attrs.get("cut_off")]

    def _trials(self, count: int) -> Iterator[Job]:
        for _ in range(count):
            self._require_same()
            self._folder.refuse_other_trials()
            if self._grid and not self._study.get_trials(False, [TrialState.WAITING]):
                tried = [trial.params for trial in self._study.get_trials(False)]
                self._study.enqueue_trial(next(point for point in self._grid if point not in tried))
            trial = self._study.ask(self._space.distributions)
            seed = self.base.config.run.seed + FRESH_SEEDS + trial.number
            try:
                plan = self._plan(self._space.values(trial.params), f"run.seed={seed}", "run.checkpoint_every=null")
            except InputError as error:  # the values make no sense together
                self._watcher.note(f"Trial {trial.number} failed: {error}")
                self._study.tell(trial, state=TrialState.FAIL)
                continue
            trial.set_user_attr("budget", plan.config.run.steps)
            job = Job(self._folder.trial_folder(trial.number), plan.values(), metric=self._tune.objective)
            self._running[job] = trial
            yield job

    def _keeps_going(self, job: Job, step: int, score: float) -> bool:
        trial, config = self._running[job], schema.Config.model_validate(job.values)
        if not config.eval.every or step >= config.run.steps or step % config.eval.every >= config.env.streams:
            return True  # the final one
        with warnings.catch_warnings(action="ignore"):  # a trial that lost its worker reports its steps again
            trial.report(score, step // config.eval.every)
        return not trial.should_prune()

    def _conclude(self, job: Job) -> None:
        trial = self._running.pop(job)
        name = f"Trial {trial.number} ({' '.join(as_overrides(self._space.values(trial.params)))})"
        if job.pruned_at:
            trial.set_user_attr("spared", job.values["run"]["steps"] - job.pruned_at)
            self._study.tell(trial, state=TrialState.PRUNED)
            self._watcher.note(f"{name} was pruned at step {job.pruned_at:,}")
        elif job.error:
            self._study.tell(trial, state=TrialState.FAIL)
            self._watcher.note(f"{name} failed: {job.error}")
        elif (score := (scores := _final_scores(job)).get(self._tune.objective)) is not None:
            self._study.tell(trial, score)
            self._watcher.note(f"{name} scored {format_number(score)}")
        elif scores:
            self._study.tell(trial, state=TrialState.FAIL)
            error = unknown_metric(self._tune.objective, scores, f"the final evaluation of trial {trial.number}")
            if not self._study.get_trials(False, [TrialState.COMPLETE]):  # most likely no trial will have it
                raise InputError(f"{error} To change tune.objective, give another --out.")
            self._watcher.note(f"{name} failed: {error}")

    def _finals(self, pool: Pool) -> tuple[dict[str, Any], float | None]:
        """The best of many noisy scores is mostly luck, so the winner is named by runs that took no part in that."""
        finalists: dict[str, FrozenTrial] = {}
        complete = self._study.get_trials(False, [TrialState.COMPLETE])
        for trial in sorted(complete, key=lambda trial: _merit(self._study, trial), reverse=True):
            if len(finalists) < FINALISTS:
                finalists.setdefault(repr(self._space.values(trial.params)), trial)
        seeds = range(self.base.config.run.seed, self.base.config.run.seed + FRESH_SEEDS)
        runs = {
            x.number: {f"{FINALS}/trial-{x.number}/seed-{seed}": seed for seed in seeds} for x in finalists.values()
        }
        left = {
            name: self._folder.final(name, self._final_plan(number, seed))
            for number, finals in runs.items()
            for name, seed in finals.items()
            if self._folder.score(name) is None
        }
        self._require_same()
        if left:
            self._watcher.note(f"Running the best {len(runs)} again, each on {FRESH_SEEDS} fresh seeds")
        names = {job: name for name, job in left.items()}
        for job in pool.run(placed(left, self._folder.pinned), len(left)):
            if (score := _final_scores(job).get(self._tune.objective)) is not None:
                self._folder.set_score(names[job], score)
            elif job.error:
                self._watcher.note(f"{job.folder} failed: {job.error}")
        if pool.stopped_by:
            return {}, None
        scores: dict[int, list[Any]] = {number: [*map(self._folder.score, finals)] for number, finals in runs.items()}
        if not (means := {number: fmean(found) for number, found in scores.items() if None not in found}):
            raise RunError("No trial ran to its end on every seed, so there is no winner.")
        winner = max(means, key=lambda number: gain(self._study, means[number]))
        return self._space.values(self._study.trials[winner].params), means[winner]

    def _final_plan(self, trial: int, seed: int) -> Plan:
        checkpoints = f"run.checkpoint_every={self.base.config.run.checkpoint_every or 'auto'}"  # so that it can go on
        return self._plan(self._space.values(self._study.trials[trial].params), f"run.seed={seed}", checkpoints)

    def _write_winner(self, values: dict[str, Any]) -> Path:
        path = self._folder.write_winner(self._plan(values).yaml())
        if path.name != WINNER:
            self._watcher.note(f"{path.with_name(WINNER)} is left as it is, and the winner is in {path}")
        return path

    def _draw(self) -> None:
        ended = [trial for trial in self._ended() if trial.value is not None]
        points = [(trial.number, trial.value or 0, trial.state == TrialState.PRUNED) for trial in ended]
        write_history(points, self._tune.objective, self._tune.direction == "minimize", self._folder.path / HISTORY)
        # A pruned trial is left out of most measures, and it is the one that shows what does harm.
        together = optuna.create_study(direction=self._tune.direction)
        together.add_trials(
            optuna.create_trial(params=trial.params, distributions=trial.distributions, value=trial.value)
            for trial in ended
        )
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        enough = len({trial.value for trial in ended}) > 1
        shares = optuna.importance.get_param_importances(together, evaluator=evaluator) if enough else {}
        write_importance(shares, self._folder.path / IMPORTANCE)


def _final_scores(job: Job) -> dict[str, float]:
    """By metric. A run that did not reach its end has none."""
    result = job.result
    if not (result and result.eval) or result.stopped_by.startswith("SIG"):
        return {}
    return {RETURN: result.eval.mean} | {INFO + name: value for name, value in result.eval.info.items()}


def _merit(study: optuna.Study, trial: FrozenTrial) -> tuple[float, float]:
    """Where a task has a top score, many trials share it. One that held it for longer is less likely to be lucky."""
    return gain(study, trial.value), gain(study, fmean(trial.intermediate_values.values() or [0]))
