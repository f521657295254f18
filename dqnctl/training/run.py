"""Follows the loop: has it logged, evaluated and saved, and decides when to stop."""

import torch

from dqnctl.agent import Agent
from dqnctl.checkpointing.best import best_in
from dqnctl.checkpointing.header import TrainState
from dqnctl.config import schema
from dqnctl.core.evaluation import Baseline, Evaluation
from dqnctl.core.folder import EPISODES, load_command
from dqnctl.core.pinned import PinnedFolder
from dqnctl.core.progress import Best, Interrupted, Progress, Result, Watcher
from dqnctl.core.schedule import multiples
from dqnctl.core.seeds import derive_seed
from dqnctl.core.signals import DeferredSignals, Signalled, called_exit
from dqnctl.core.verdict import Verdict
from dqnctl.envs import pooled
from dqnctl.errors import RunError
from dqnctl.loggers.csv_log import read_table
from dqnctl.loggers.manifest import note_ending
from dqnctl.planning.continuation import reached_return
from dqnctl.planning.plan import Plan
from dqnctl.training.baselines import play_randomly
from dqnctl.training.checkpointer import Checkpointer
from dqnctl.training.diagnosis import Diagnosis, is_rising
from dqnctl.training.evaluation import play
from dqnctl.training.logger import Logger
from dqnctl.training.loop import Loop

# Random play may take as many steps as the largest of these two and the final evaluation.
RANDOM_STEPS, RANDOM_SHARE = 10_000, 0.05


class Run:
    """A run that goes on from a checkpoint meets that step again, and does only what had not been done there."""

    def __init__(
        self,
        plan: Plan,
        loop: Loop,
        folder: PinnedFolder,
        train_state: TrainState,
        checkpointer: Checkpointer,
        progress: Progress,
        watcher: Watcher,
    ) -> None:
        self._plan, self._loop, self._folder, self._train_state = plan, loop, folder, train_state
        self._checkpointer, self._progress, self._watcher = checkpointer, progress, watcher
        self._logger = Logger(folder, plan, loop, train_state, progress)
        self._diagnosis = Diagnosis(loop, watcher.warn)
        self._best = best_in(folder.path)
        # The same episodes each time, so that the best is not picked by luck. They are never those of `dqnctl eval`,
        # which so stays free of the bias of picking the best.
        self._eval_seed = derive_seed(plan.config.run.seed, "evaluation")

    def train(self, signals: DeferredSignals) -> Result:
        self._signals = signals
        self._watcher.started(self._progress)
        try:
            stopped_by = self._follow_loop()
            self._train_state.verdict = self._verdict()
        except BaseException as error:
            # Whatever went wrong, a state that is whole and sound is worth keeping.
            if self._loop.busy != "agent" and self._is_sound():
                self._save()
            if signals.received:
                raise Interrupted(self._result(signals.received)) from (None if isinstance(error, Signalled) else error)
            failure = called_exit(error) if isinstance(error, SystemExit) else error
            if self._plan.config.run.checkpoint_every:
                failure.add_note(f"To go on from the last checkpoint: {load_command(self._folder.name)}")
            if failure is error:
                raise
            raise failure from error
        finally:
            self._logger.close()
        self._save()
        note_ending(self._folder.path, stopped_by)
        return self._result(stopped_by)

    def _follow_loop(self) -> str:
        run, evaluation = self._plan.config.run, self._plan.config.eval
        progress, train_state = self._progress, self._train_state
        for before, now in self._loop:
            progress.steps = now
            if self._loop.collector.finished:
                self._logger.add_episodes()
            self._diagnosis.after_step()
            self._signals.poll()
            stopped_by = self._reason_to_stop()
            evaluates = evaluation.episodes and (
                stopped_by or (evaluation.every and multiples(evaluation.every, before, now))
            )
            if stopped_by or evaluates or multiples(run.log_every, before, now):
                self._refuse_divergence()
                if now > train_state.logged_step:
                    self._logger.add_metrics()
                    self._diagnosis.after_metrics(progress.metrics["q_mean"])
                    self._watcher.logged(progress)
                if evaluates and train_state.evaluated_step != now:
                    self._evaluate()
                if reached_return(self._plan.config, train_state, now):
                    return "return"
                if stopped_by:
                    return stopped_by
                self._logger.restart_rate()  # so that it is of training alone
            if self._checkpointer.is_due():
                self._refuse_divergence()
                self._save()
        raise AssertionError("the loop is endless")

    def _reason_to_stop(self) -> str | None:
        if self._loop.now >= self._plan.config.run.steps:
            return "steps"
        if self._loop.parts.learner.has_converged():
            return "convergence"
        return "time" if self._progress.is_out_of_time else None

    def _evaluate(self) -> None:
        config, progress, step = self._plan.config, self._progress, self._loop.now
        self._checkpointer.save_last(self._folder.path)
        agent = Agent(
            config, self._plan.spaces, self._loop.parts.network, step, pooled(self._loop.collector.statistics)
        )
        progress.evaluating = True
        factory = self._plan.eval_factory.frozen(agent.statistics)
        result = play(agent, factory, config.eval.episodes, self._eval_seed, self._signals.poll)
        progress.evaluating = False
        self._logger.add_evaluation(result)
        if is_best := self._best is None or result.mean >= self._best.mean:
            self._checkpointer.save_best(self._folder.path, result.mean)
            self._best = Best(step, result.mean)
        self._watcher.note(f"Evaluation at step {step:,}: {result}{' (best)' if is_best else ''}")
        if self._best:
            self._diagnosis.after_evaluation(result, self._best, self._train_state.first_return)
        self._watcher.evaluated(step, result.mean)

    def _verdict(self) -> Verdict:
        config, final, random = self._plan.config, self._final_evaluation, None
        if final and config.eval.episodes:
            factory = self._plan.eval_factory.frozen(pooled(self._loop.collector.statistics))
            budget = max(RANDOM_STEPS, RANDOM_SHARE * self._loop.now, sum(final.lengths))
            count, poll = len(final.episodes), self._signals.poll
            if played := play_randomly(factory, config.eval, count, self._eval_seed, poll, budget):
                random = Baseline.compare("random", played, final)
        self._logger.sync()
        episodes = read_table(self._folder.path / EPISODES)
        returns, is_bootstrapped = episodes["return"], isinstance(config.network.head, schema.Ensemble)
        all_equal = bool(len(returns) > 1 and returns.min() == returns.max())
        rising = is_rising(episodes["step"] / self._loop.now, returns)
        return Verdict(config.env.id, random, rising, all_equal and not is_bootstrapped)

    @property
    def _final_evaluation(self) -> Evaluation | None:
        return self._train_state.evaluation if self._train_state.evaluated_step == self._loop.now else None

    def _is_sound(self) -> bool:
        parts = self._loop.parts
        return bool(torch.cat([parts.learner.totals, parts.weights.sum().view(1)]).isfinite().all())

    def _refuse_divergence(self) -> None:
        if not self._is_sound():
            raise RunError(
                f"The loss diverged to NaN or infinity between steps {self._train_state.logged_step:,} and "
                f"{self._loop.now:,}. Lower learner.optimizer.lr or set learner.grad_clip. The last sound weights and "
                f"checkpoint are in {self._folder.name}."
            )

    def _save(self) -> None:
        self._logger.sync()
        self._checkpointer.save_config(self._folder.path)
        self._checkpointer.save_all(self._folder.path)
        self._watcher.saved()

    def _result(self, stopped_by: str) -> Result:
        loop, progress, verdict = self._loop, self._progress, self._train_state.verdict
        counts = (loop.now, loop.updates, progress.episodes, progress.seconds)
        return Result(self._folder.name, *counts, self._final_evaluation, self._best, stopped_by, verdict)
