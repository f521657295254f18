"""Follows the loop: logs, evaluates, keeps weights and decides when to stop."""

import math
from pathlib import Path

import torch

from dqnctl.agent import Agent
from dqnctl.core.schedule import multiples
from dqnctl.core.seeds import derive_seed
from dqnctl.errors import RunError
from dqnctl.training.evaluation import Evaluation, play
from dqnctl.training.files import BEST, LAST
from dqnctl.training.logs import Table
from dqnctl.training.loop import Loop
from dqnctl.training.plan import Plan
from dqnctl.training.progress import Best, Interrupted, Progress, Result, Watcher
from dqnctl.training.signals import DeferredSignals, Signalled
from dqnctl.training.weights import save_weights

SECONDS_BETWEEN_SAVES = 120


class Run:
    def __init__(self, plan: Plan, loop: Loop, folder: Path, progress: Progress, watcher: Watcher) -> None:
        self._plan, self._loop, self._folder, self._progress, self._watcher = plan, loop, folder, progress, watcher
        self._signals = DeferredSignals()
        self._episodes = Table(folder / "episodes.csv", ["step", "stream", "return", "length", "seconds"])
        self._evals = Table(folder / "evals.csv", ["step", "mean", "std", "seconds"])
        columns = ["step", "updates", "loss", "q_mean", *loop.parts.schedules, "steps_per_second", "seconds"]
        self._metrics = Table(folder / "metrics.csv", columns)
        self._unlogged_episodes: list[tuple[float, ...]] = []
        self._logged_steps = self._logged_updates = 0
        self._logged_seconds = self._saved_seconds = progress.seconds
        self._evaluation: Evaluation | None = None
        self._best: Best | None = None

    def train(self) -> Result:
        with self._signals:
            self._save(LAST)
            self._watcher.started(self._progress)
            try:
                return self._result(self._follow_loop())
            except (Signalled, Exception) as error:
                # Whatever went wrong, sound weights are worth keeping.
                self._write_episodes()
                if self._weights_are_sound():
                    self._save(LAST)
                if not isinstance(error, Signalled):
                    raise
                self._evaluation = None
                raise Interrupted(self._result(stopped_by=str(error))) from None

    def _follow_loop(self) -> str:
        run, evaluation, progress = self._plan.config.run, self._plan.config.eval, self._progress
        for before, now in self._loop:
            progress.steps = now
            if self._loop.streams.finished:
                self._collect_episodes()
            self._signals.poll()
            out_of_time = run.time_limit and progress.seconds >= run.time_limit
            stopped_by = "steps" if now >= run.steps else "time" if out_of_time else None
            evaluates = evaluation.episodes and (
                stopped_by or (evaluation.every and multiples(evaluation.every, before, now))
            )
            if stopped_by or evaluates or multiples(run.log_every, before, now):
                self._log()
                if stopped_by or evaluates or progress.seconds - self._saved_seconds > SECONDS_BETWEEN_SAVES:
                    self._save(LAST)
                if evaluates:
                    mean = self._evaluate()
                    if evaluation.every and run.stop_at_return is not None and mean >= run.stop_at_return:
                        return "return"
                if stopped_by:
                    return stopped_by
                self._logged_seconds = progress.seconds  # so that the rate is of training alone
        raise AssertionError("the loop is endless")

    def _collect_episodes(self) -> None:
        finished, progress = self._loop.streams.finished, self._progress
        self._unlogged_episodes += [(*episode, round(progress.seconds, 3)) for episode in finished]
        progress.recent_returns.extend(episode.score for episode in finished)
        progress.episodes += len(finished)
        finished.clear()

    def _write_episodes(self) -> None:
        self._episodes.extend(self._unlogged_episodes)
        self._unlogged_episodes.clear()

    def _log(self) -> None:
        loop, progress = self._loop, self._progress
        totals, updates = loop.parts.learner.totals, loop.updates - self._logged_updates
        loss, q_mean = (totals / updates).tolist() if updates else (None, None)
        if not (math.isfinite(loss or 0) and self._weights_are_sound()):
            raise RunError(
                f"The loss diverged to NaN or infinity between steps {self._logged_steps:,} and {progress.steps:,}. "
                f"Lower learner.optimizer.lr or set learner.grad_clip. The last sound weights are in {self._folder}."
            )
        totals.zero_()
        seconds = progress.seconds
        rate = (progress.steps - self._logged_steps) / (seconds - self._logged_seconds)
        measures = [loss, q_mean, *(schedule.value for schedule in loop.parts.schedules.values()), rate]
        row = [progress.steps, loop.updates, *(x and float(f"{x:.6g}") for x in measures), round(seconds, 3)]
        self._metrics.extend([row])
        self._write_episodes()
        self._logged_steps, self._logged_updates = progress.steps, loop.updates
        progress.metrics = dict(zip(self._metrics.columns, row, strict=True))
        self._watcher.logged(progress)

    def _evaluate(self) -> float:
        config, progress = self._plan.config, self._progress
        agent = Agent(config, self._plan.spaces, self._loop.parts.network, progress.steps)
        # New episodes each time, and never those of `dqnctl eval`, which so stays free of the bias of picking the best.
        seed = derive_seed(config.run.seed, "evaluation", progress.steps)
        progress.evaluating = True
        self._evaluation = result = play(agent, self._plan.source, config.eval.episodes, seed, self._signals.poll)
        progress.evaluating = False
        self._evals.extend([(progress.steps, result.mean, result.std, round(progress.seconds, 3))])
        if is_best := self._best is None or result.mean >= self._best.mean:
            self._save(BEST)
            self._best = Best(progress.steps, result.mean)
        self._watcher.note(f"Evaluation at step {progress.steps:,}: {result}{' (best)' if is_best else ''}")
        return result.mean

    def _weights_are_sound(self) -> bool:
        parts = self._loop.parts
        return all(torch.isfinite(x.sum()) for x in (parts.learner.totals, *parts.network.state_dict().values()))

    def _save(self, name: str) -> None:
        network, plan = self._loop.parts.network, self._plan
        save_weights(self._folder / name, network, plan.values(), plan.spaces, self._progress.steps)
        self._saved_seconds = self._progress.seconds

    def _result(self, stopped_by: str) -> Result:
        progress = self._progress
        counts = (progress.steps, self._loop.updates, progress.episodes)
        return Result(self._folder, *counts, progress.seconds, self._evaluation, self._best, stopped_by)
