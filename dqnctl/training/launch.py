"""From a plan to a run that goes: anew, from weights, or from a whole state."""

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from dqnctl.checkpointing.best import best_fits_task, roll_back_best, set_best_aside
from dqnctl.checkpointing.checkpoints import attachments
from dqnctl.checkpointing.header import Header, TrainState, size_on_disk
from dqnctl.checkpointing.tensors import CheckpointReader
from dqnctl.config.fields import MACHINE_KEYS
from dqnctl.config.identity import Identity
from dqnctl.config.kinds import Schedule
from dqnctl.config.migrations import FORMAT_VERSION
from dqnctl.core import folder as folders
from dqnctl.core import user_code
from dqnctl.core.files import replacing, write_text
from dqnctl.core.progress import Progress, Result, Watcher
from dqnctl.core.signals import DeferredSignals
from dqnctl.loggers.history import with_history
from dqnctl.loggers.manifest import write_manifest
from dqnctl.loggers.warning_log import WarningLog
from dqnctl.planning import hardware
from dqnctl.planning.plan import Plan
from dqnctl.planning.preflight import preflight
from dqnctl.training.assembly import OpenCollector, assemble
from dqnctl.training.checkpointer import Checkpointer
from dqnctl.training.loop import Loop
from dqnctl.training.run import Run
from dqnctl.training.snapshot import restore


def launch(
    plan: Plan,
    destination: folders.Destination,
    watcher: WarningLog,
    start: Path | None,
    open_collector: OpenCollector,
    signals: DeferredSignals,
) -> Result:
    if destination.in_place:  # it may have been renamed while torch was imported
        start = destination.in_place.name / folders.CHECKPOINT
    with ExitStack() as stack:
        stored = stack.enter_context(closing(CheckpointReader(start))) if start else None
        source = with_history(stored.path, stored.header) if stored else None
        checkpoint = source if source and source.train_state else None
        in_place = checkpoint if destination.in_place else None
        train_state = _train_state(plan, checkpoint)
        progress = Progress(plan.config.run.steps, plan.config.run.time_limit, earlier_seconds=train_state.seconds)
        with signals.at_once():
            code = user_code.fingerprints(plan.config.code)
            saved_bytes = size_on_disk(start, in_place) if start and in_place else 0
            checked = preflight(plan, destination.out or folders.RUNS, saved_bytes)
            for sentence in checked.unfinished:
                watcher.note(sentence)
            loop = assemble(checked, stored, stack, watcher, open_collector)
            plan = replace(checked.plan, config=loop.config)
            if stored and checkpoint:
                _restore(loop, stored, watcher)
            else:
                loop.start(source.statistics if source else [])
        files = attachments(stored) if stored and checkpoint and not in_place else {}
        if stored:
            stored.close()

        identity = _identity(Identity.of(plan.values(), code), source, watcher)
        task_files = user_code.fingerprints(plan.task_code)
        has_new_task = bool(checkpoint and not checkpoint.identity().has_same_task(identity, task_files))
        if has_new_task:  # earlier scores say nothing about it
            train_state.evaluated_step = train_state.evaluation = train_state.first_return = None
            train_state.recent_returns = []
        progress.steps, progress.episodes = loop.now, train_state.episodes
        progress.recent_returns.extend(train_state.recent_returns)
        checkpointer = Checkpointer(plan, identity, loop, train_state, in_place)

        def describe(folder: Path) -> None:
            # The manifest comes first, so that no kill leaves new settings without their history.
            write_manifest(folder, loop.now, hardware.names(loop.parts.actor.device, loop.memory_device), identity)
            write_text(folder / folders.CONFIG, plan.yaml())

        def fill(folder: Path) -> None:
            checkpointer.save_all(folder)
            for name, content in files.items():
                with replacing(folder / name) as partial:
                    partial.write_bytes(content)
            if checkpoint:
                _settle_best(folder, checkpoint, identity, has_new_task, watcher)
            describe(folder)

        if (folder := destination.in_place) and checkpoint:
            (folder.path / folders.CURVES).unlink(missing_ok=True)
            _settle_best(folder.path, checkpoint, identity, has_new_task, watcher)
            describe(folder.path)
            # Once a change is in the checkpoint, no kill undoes it.
            is_changed = checkpoint.identity().differences(identity)
            (checkpointer.save_all if is_changed else checkpointer.save_last)(folder.path)
        else:
            created = folders.create(destination.out, destination.name, fill, destination.overwrite)
            folder = stack.enter_context(folders.locked(created))
        watcher.keep_in(folder)
        watcher.note(_summary(loop, plan, folder.name))
        return Run(plan, loop, folder, train_state, checkpointer, progress, watcher).train(signals)


def _train_state(plan: Plan, checkpoint: Header | None) -> TrainState:
    auto = [key for key in MACHINE_KEYS if getattr(plan.config.run, key) == "auto"]
    if checkpoint and checkpoint.train_state:
        return replace(checkpoint.train_state, auto=auto, verdict=None)
    return TrainState(plan.asked or plan.values(), auto, first_format=FORMAT_VERSION)


def _identity(planned: Identity, source: Header | None, watcher: Watcher) -> Identity:
    """Adds the history of a run that begins with this file."""
    if not source:
        return planned
    earlier = source.identity()
    if not source.train_state:
        return replace(planned, history=tuple(earlier.warm_start(source.step, is_best=source.mean is not None)))
    for path in earlier.changed_files(planned):
        watcher.warn(f"{path} has changed since the checkpoint. The run goes on with the new code.")
    return replace(planned, history=tuple(earlier.history_after(planned, source.step)))


def _restore(loop: Loop, stored: CheckpointReader, watcher: Watcher) -> None:
    watcher.note(f"Loading the whole state of step {stored.header.step:,} from {stored.path}")
    if lost := restore(loop, stored):
        why = "env.restore is reset" if loop.config.env.restore == "reset" else "the env could not be replayed to there"
        watcher.warn(f"{len(lost)} of {loop.config.env.streams} streams start a new episode, because {why}.")
    lr = loop.config.learner.optimizer.lr
    if isinstance(lr, Schedule) and lr.end == 0 and int(lr.steps) < loop.config.run.steps:
        watcher.warn(
            f"The learning rate reaches 0 at step {int(lr.steps):,}, and nothing is learned from there on. To learn "
            "on, set learner.optimizer.lr.steps=100%."
        )


def _settle_best(folder: Path, checkpoint: Header, identity: Identity, has_new_task: bool, watcher: Watcher) -> None:
    roll_back_best(checkpoint, folder, will_repeat=not checkpoint.identity().differences(identity))
    if (has_new_task or not best_fits_task(checkpoint, folder)) and (kept := set_best_aside(folder)):
        watcher.note(f"The task has changed. The best weights for the earlier one are now {kept.name}.")


def _summary(loop: Loop, plan: Plan, folder: Path) -> str:
    run = plan.config.run
    span = f"from step {loop.now:,} to {run.steps:,}" if loop.now else f"for {run.steps:,} steps"
    return (
        f"Training on {plan.config.env.id} {span} in {folder}\n{len(loop.parts.weights):,} weights, "
        f"{loop.parts.actor.device}, {run.threads} thread{'s' * (run.threads != 1)}, {run.precision}, "
        f"{'compiled' if run.compile else 'not compiled'}"
    )
