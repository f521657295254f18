"""Keeps a run's tables, and its progress, up to date."""

from statistics import fmean

import numpy as np

from dqnctl.agent import Agent
from dqnctl.checkpointing.header import TrainState
from dqnctl.config.fields import flat
from dqnctl.core.evaluation import Evaluation, mean_info
from dqnctl.core.folder import EPISODES, EVALS, METRICS, VALUES
from dqnctl.core.pinned import PinnedFolder
from dqnctl.core.progress import Progress
from dqnctl.loggers.csv_log import CsvLog, info_column
from dqnctl.loggers.tensorboard import TensorBoard
from dqnctl.planning.plan import Plan
from dqnctl.training.loop import Loop

FIRST_EPISODES = 10


class Logger:
    def __init__(
        self, folder: PinnedFolder, plan: Plan, loop: Loop, train_state: TrainState, progress: Progress
    ) -> None:
        self._loop, self._train_state, self._progress = loop, train_state, progress
        policy, streams = loop.config.policy, loop.config.env.streams
        # On Ape-X's ladder, the returns of the exploring half say little about the policy.
        self._ladder = policy.epsilons(streams)
        self._first_greedy = streams // 2 if self._ladder else 0
        self._halves: dict[str, list[float]] = {"exploring_return": [], "greedy_return": []} if self._ladder else {}
        # An env can ask for each episode's final action, under a name that it chooses.
        self._action_column: str | None = plan.factory.metadata.get("action_column")
        self._agent = (
            Agent(loop.config, plan.spaces, loop.parts.network, 0, [])
            if plan.factory.metadata.get("log_values")
            else None
        )
        extras = ["epsilon"] * bool(self._ladder) + [*filter(None, [self._action_column])]
        varying = [*loop.parts.schedules, *self._halves]
        custom = [name for part in loop.parts.logging for name in part.metrics]
        columns = {
            EPISODES: ["step", "stream", "return", "length", "seconds", *extras],
            EVALS: ["step", "mean", "std", "seconds", "cut_short"],
            METRICS: [
                "step",
                "updates",
                *loop.parts.learner.metric_names,
                *varying,
                *custom,
                "steps_per_second",
                "seconds",
            ],
        }
        if self._agent and (values := self._agent.all_values()) is not None:
            columns[VALUES] = ["step", *(f"q{state}_{action}" for state, action in np.ndindex(values.shape))]
        self._tables = {
            name: CsvLog(folder, name, columns[name], train_state.table_rows.get(name, 0)) for name in columns
        }
        self._episodes, self._evals, self._metrics, *_ = self._tables.values()
        self._board = TensorBoard(folder.path, loop.now) if loop.config.run.tensorboard else None
        self._unwritten: list[list[float]] = []
        self._infos: list[dict[str, float]] = []  # of those rows
        self._callbacks = loop.parts.callbacks
        for callback in self._callbacks:
            callback.on_start(folder.path.resolve(), dict(flat(plan.values())))
        self.restart_rate()

    def restart_rate(self) -> None:
        """Leaves the time since the latest row of metrics out of the next one's rate."""
        self._rate_from = self._loop.now, self._progress.seconds

    def add_episodes(self) -> None:
        finished, progress = self._loop.collector.finished, self._progress
        for episode in finished:
            rung = self._ladder[episode.stream : episode.stream + 1]
            action = [episode.action] * bool(self._action_column)
            self._unwritten.append([*episode[:4], round(progress.seconds, 3), *map(_rounded, rung), *action])
            self._infos.append(episode.info)
            if greedy := episode.stream >= self._first_greedy:
                progress.recent_returns.append(episode.score)
            if self._ladder:
                self._halves["greedy_return" if greedy else "exploring_return"].append(episode.score)
        progress.episodes += len(finished)
        if self._train_state.first_return is None and progress.episodes >= FIRST_EPISODES:
            self._train_state.first_return = progress.recent_return
        finished.clear()

    def add_evaluation(self, evaluation: Evaluation) -> None:
        self._train_state.evaluated_step, self._train_state.evaluation = self._loop.now, evaluation
        seconds = round(self._progress.seconds, 3)
        self._evals.extend(
            [(self._loop.now, evaluation.mean, evaluation.std, seconds, evaluation.cut_short)], [evaluation.info]
        )
        if self._board:
            scalars = {"mean": evaluation.mean, "std": evaluation.std} | _as_columns(evaluation.info)
            self._board.add(self._loop.now, "eval", scalars)
        for callback in self._callbacks:
            callback.on_evaluation(self._loop.now, evaluation)

    def add_metrics(self) -> None:
        loop, train_state, seconds = self._loop, self._train_state, self._progress.seconds
        totals, updates = loop.parts.learner.totals, loop.updates - train_state.logged_updates
        learned = (totals / updates).tolist() if updates else [None] * len(totals)
        totals.zero_()
        returns = [fmean(scores) if scores else None for scores in self._halves.values()]
        custom = [mean for part in loop.parts.logging for mean in part.take_metrics().values()]
        rate = (loop.now - self._rate_from[0]) / (seconds - self._rate_from[1])
        measures = [*learned, *(schedule.value for schedule in loop.parts.schedules.values()), *returns, *custom, rate]
        row = [loop.now, loop.updates, *(x and _rounded(x) for x in measures), round(seconds, 3)]
        self._metrics.extend([row])
        self._write_episodes()
        self._halves = {name: [] for name in self._halves}
        train_state.logged_step, train_state.logged_updates = loop.now, loop.updates
        self._progress.metrics = dict(zip(self._metrics.columns, row, strict=True))
        if VALUES in self._tables and self._agent and (values := self._agent.all_values()) is not None:
            self._tables[VALUES].extend([[loop.now, *map(_rounded, values.ravel().tolist())]])
        if self._board:
            self._board.add(loop.now, "train", self._progress.metrics | {"return": self._progress.recent_return})
        for callback in self._callbacks:
            callback.on_log(loop.now, {name: x for name, x in self._progress.metrics.items() if x is not None})

    def close(self) -> None:
        for callback in self._callbacks:
            callback.on_end()
        if self._board:
            self._board.close()
            self._board = None

    def sync(self) -> None:
        """Puts all that has happened on the disk, and notes in the train state how much that is."""
        train_state, progress = self._train_state, self._progress
        self._write_episodes()
        for name, table in self._tables.items():
            table.sync()
            train_state.table_rows[name] = table.rows
        train_state.episodes, train_state.seconds = progress.episodes, progress.seconds
        train_state.recent_returns = list(progress.recent_returns)

    def _write_episodes(self) -> None:
        self._episodes.extend(self._unwritten, self._infos)
        if self._board:
            self._board.add(self._loop.now, "train", _as_columns(mean_info(self._infos)))
        self._unwritten.clear()
        self._infos.clear()


def _as_columns(info: dict[str, float]) -> dict[str, float]:
    return {info_column(name): value for name, value in info.items()}


def _rounded(number: float) -> float:
    return float(f"{number:.6g}")
