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
from dqnctl.core.progress import Watcher
from dqnctl.distributed.cluster import refuse_unreachable
from dqnctl.errors import InputError, RunError
from dqnctl.experiments.pool import Pool, open_pool
from dqnctl.experiments.space import Space, as_overrides
from dqnctl.experiments.study import HISTORY, IMPORTANCE, WINNER, StudyFolder, claim
from dqnctl.planning.plan import Plan, plan_run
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
    watcher = watcher or Watcher()
    search = _Search(preset, list(overrides), watcher)
    refuse_unreachable(cluster)
    folder = claim(None if out is None else Path(out), f"tune-{run_name(preset, search.base.config.env.id)}")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with (
        folders.locked(folder),
        warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning),
        open_pool(search.base, max(trials, FINALISTS * FRESH_SEEDS), jobs, cluster, watcher) as pool,
    ):
        return search.run(folder, trials, pool)


class _Search:
    def __init__(self, preset: Preset, overrides: list[str], watcher: Watcher) -> None:
        self._preset, self._overrides, self._watcher = preset, overrides, watcher
        self.base, settings = self._plan({}), load_preset(preset, overrides)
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
            self._space = Space(self._tune)
            self._grid = self._space.grid(self.base.config.run.seed) if self._tune.sampler == "grid" else None
            # Checked against the schema only, since one value may need another to make sense.
            extremes = [load_preset(preset, [*overrides, *as_overrides(x)]) for x in self._space.extremes()]
        except InputError as error:
            raise settings.error(f"tune.space cannot be searched. {error}", "tune.space") from None
        user_code.trust({name for extreme in extremes for name in extreme.named_code}, remember=True)
        self._code = sorted({name for extreme in [settings, *extremes] for name in extreme.config.code})
        self._running: dict[Job, optuna.Trial] = {}

    def run(self, folder: Path, trials: int, pool: Pool) -> TuneResult:
        self._folder = StudyFolder(folder)
        self._study = self._open_study()
        left = max(0, min(trials, len(self._grid or range(trials))) - len(self._ended()))
        self._watcher.note(f"Searching with {left} trials in {folder}, {pool.size} at a time")
        for job in pool.run(self._trials(left), left, self._keeps_going):
            self._conclude(job)
        self._draw()
        values, mean = ({}, None) if pool.stopped_by else self._finals(pool)
        best = None if pool.stopped_by else self._write_winner(values)
        ended = self._ended()
        spent, budget = (sum(trial.user_attrs.get(name, 0) for trial in ended) for name in ("spared", "budget"))
        pruned = sum(trial.state == TrialState.PRUNED for trial in ended)
        return TuneResult(folder, len(ended), pruned, spent / max(1, budget), mean, values, best, pool.stopped_by)

    def _plan(self, values: dict[str, Any], *more: str) -> Plan:
        return plan_run(self._preset, [*self._overrides, *as_overrides(values), *more])

    def _require_code(self) -> None:
        """Checked before each trial, since workers import a file anew when it is edited."""
        self._folder.require_code(user_code.fingerprints(self._code))

    def _open_study(self) -> optuna.Study:
        config, study = self.base.config, self._folder.study
        self._folder.require_settings(self.base.values(), self._tune)
        self._require_code()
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
            self._require_code()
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
            job = Job(self._folder.trial_folder(trial.number), plan.values())
            self._running[job] = trial
            yield job

    def _keeps_going(self, job: Job, step: int, mean: float) -> bool:
        trial, config = self._running[job], schema.Config.model_validate(job.values)
        if not config.eval.every or step >= config.run.steps or step % config.eval.every >= config.env.streams:
            return True  # the final one
        with warnings.catch_warnings(action="ignore"):  # a trial that lost its worker reports its steps again
            trial.report(mean, step // config.eval.every)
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
        elif (score := _final_score(job)) is not None:
            self._study.tell(trial, score)
            self._watcher.note(f"{name} scored {format_number(score)}")

    def _finals(self, pool: Pool) -> tuple[dict[str, Any], float | None]:
        """The best of many noisy scores is mostly luck, so the winner is named by runs that took no part in that."""
        finalists: dict[str, FrozenTrial] = {}
        for trial in sorted(self._study.get_trials(False, [TrialState.COMPLETE]), key=_merit, reverse=True):
            if len(finalists) < FINALISTS:
                finalists.setdefault(repr(self._space.values(trial.params)), trial)
        runs = {
            trial.number: [self._final(trial, self.base.config.run.seed + index) for index in range(FRESH_SEEDS)]
            for trial in finalists.values()
        }
        self._require_code()
        if left := [job for jobs in runs.values() for job in jobs if self._folder.score(job.folder) is None]:
            self._watcher.note(f"Running the best {len(runs)} again, each on {FRESH_SEEDS} fresh seeds")
        for job in pool.run(iter(left), len(left)):
            if (score := _final_score(job)) is not None:
                self._folder.set_score(job.folder, score)
            elif job.error:
                self._watcher.note(f"{job.folder} failed: {job.error}")
        if pool.stopped_by:
            return {}, None
        scores: dict[int, list[Any]] = {n: [self._folder.score(job.folder) for job in jobs] for n, jobs in runs.items()}
        if not (means := {number: fmean(found) for number, found in scores.items() if None not in found}):
            raise RunError("No trial ran to its end on every seed, so there is no winner.")
        winner = max(means, key=means.__getitem__)
        return self._space.values(self._study.trials[winner].params), means[winner]

    def _final(self, trial: FrozenTrial, seed: int) -> Job:
        checkpoints = f"run.checkpoint_every={self.base.config.run.checkpoint_every or 'auto'}"  # so that it can go on
        plan = self._plan(self._space.values(trial.params), f"run.seed={seed}", checkpoints)
        return self._folder.final(trial.number, plan.values())

    def _write_winner(self, values: dict[str, Any]) -> Path:
        path = self._folder.write_winner(self._plan(values).yaml())
        if path.name != WINNER:
            self._watcher.note(f"{path.with_name(WINNER)} is left as it is, and the winner is in {path}")
        return path

    def _draw(self) -> None:
        ended = [trial for trial in self._ended() if trial.value is not None]
        points = [(trial.number, trial.value or 0, trial.state == TrialState.PRUNED) for trial in ended]
        write_history(points, self._folder.path / HISTORY)
        # A pruned trial is left out of most measures, and it is the one that shows what does harm.
        together = optuna.create_study(direction="maximize")
        together.add_trials(
            optuna.create_trial(params=trial.params, distributions=trial.distributions, value=trial.value)
            for trial in ended
        )
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        enough = len({trial.value for trial in ended}) > 1
        shares = optuna.importance.get_param_importances(together, evaluator=evaluator) if enough else {}
        write_importance(shares, self._folder.path / IMPORTANCE)


def _final_score(job: Job) -> float | None:
    result = job.result
    return result.eval.mean if result and result.eval and not result.stopped_by.startswith("SIG") else None


def _merit(trial: FrozenTrial) -> tuple[float, float]:
    """Where a task has a top score, many trials share it. One that held it for longer is less likely to be lucky."""
    return trial.value or 0, fmean(trial.intermediate_values.values() or [0])
