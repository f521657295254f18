"""Trains runs side by side."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from dqnctl.core.pinned import PinnedFolder
from dqnctl.core.progress import Watcher
from dqnctl.core.signals import DeferredSignals
from dqnctl.distributed.cluster import joined
from dqnctl.experiments.processes import Processes
from dqnctl.experiments.worker import carry_out
from dqnctl.planning.plan import Plan
from dqnctl.training.jobs import ENDINGS, Executor, Job, Message

Verdict = Callable[[Job, int, float], bool]
"""Whether a job goes on after an evaluation, from its step and score."""


class Pool:
    def __init__(self, workers: Executor, watcher: Watcher) -> None:
        self._workers, self._watcher, self.size = workers, watcher, workers.size
        self.stopped_by: str | None = None  # a signal, after which the running jobs saved and no other began

    def run(self, jobs: Iterator[Job], total: int, keeps_going: Verdict = lambda *_: True) -> Iterator[Job]:
        """Yields each job as it ends. The next is taken only when a worker is free, so it may depend on those."""
        busy: list[Job] = []
        ended: list[Job] = []

        def hear(job: Job, message: Message) -> bool:
            kind, content = message
            if kind == "evaluated":
                return keeps_going(job, *content)
            if kind == "warning":
                self._watcher.warn(f"{job.folder}: {content}")
            else:
                setattr(job, kind, content)
            if kind in ENDINGS:
                busy.remove(job)
                ended.append(job)
            return True

        with DeferredSignals(patient=True) as signals:
            while True:
                while not signals.received and len(busy) < self.size and (job := next(jobs, None)):
                    self._workers.start(job)
                    busy.append(job)
                done = len(ended)
                self._watcher.tracked({job.folder: job.progress for job in busy if job.progress}, done, total)
                if signals.received and not self.stopped_by:
                    self.stopped_by = signals.received
                    self._workers.stop()
                if not busy:
                    return
                self._workers.listen(hear)
                yield from ended[done:]


def placed(runs: dict[str, Job], parent: PinnedFolder) -> Iterator[Job]:
    """Each run goes where its parent is when its turn comes, since that may have been renamed by then."""
    for name, job in runs.items():
        job.folder = parent.name / name
        yield job


@contextmanager
def open_pool(plan: Plan, runs: int, jobs: int | None, cluster: str | None, watcher: Watcher) -> Iterator[Pool]:
    """For so many runs like the one planned. Without `jobs`, as many go at a time as fit."""
    with joined(cluster):
        if cluster is None:
            workers: Executor = Processes(plan, jobs, runs)
        else:
            from dqnctl.distributed.tasks import Tasks

            workers = Tasks(plan, jobs, runs, carry_out)
        with closing(workers):
            yield Pool(workers, watcher)
