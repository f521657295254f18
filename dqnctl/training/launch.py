"""From a plan to a run that goes: anew, from weights, or from a whole state."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from dqnctl.checkpointing.checkpoints import attachments
from dqnctl.checkpointing.header import TrainState, size_on_disk
from dqnctl.checkpointing.tensors import CheckpointReader
from dqnctl.config.kinds import Schedule
from dqnctl.core import folder as folders
from dqnctl.core import user_code
from dqnctl.core.files import replacing, write_text
from dqnctl.core.progress import Progress, Result, Watcher
from dqnctl.core.signals import DeferredSignals
from dqnctl.loggers.manifest import write_manifest
from dqnctl.planning import hardware
from dqnctl.planning.continuation import MACHINE_KEYS
from dqnctl.planning.plan import Plan
from dqnctl.planning.preflight import preflight
from dqnctl.training.assembly import OpenLoop, assemble
from dqnctl.training.checkpointer import Checkpointer
from dqnctl.training.loop import Loop
from dqnctl.training.run import Run
from dqnctl.training.snapshot import restore


def launch(
    plan: Plan, destination: folders.Destination, watcher: Watcher, start: Path | None, open_loop: OpenLoop
) -> Result:
    stored = CheckpointReader(start) if start else None
    train_state = _train_state(plan, stored, watcher)
    run = plan.config.run
    progress = Progress(run.steps, run.time_limit, episodes=train_state.episodes, earlier_seconds=train_state.seconds)
    progress.recent_returns.extend(train_state.recent_returns)
    in_place = stored.header if stored and destination.in_place else None
    flight = preflight(
        plan, destination.out or folders.RUNS, size_on_disk(start, in_place) if start and in_place else 0
    )
    for sentence in flight.unfinished:
        watcher.note(sentence)
    with ExitStack() as stack:
        plan, loop = assemble(flight, stored, stack, watcher, open_loop)
        if stored and stored.header.train_state:
            _restore(loop, stored, watcher)
        else:
            loop.start(stored.header.statistics if stored else [])
        progress.steps = loop.now

        signals = stack.enter_context(DeferredSignals())
        checkpointer = Checkpointer(plan, loop, train_state, in_place)
        if destination.in_place and destination.out:
            folder = destination.out
        else:
            folder = folders.create(destination.out, destination.name, lambda new: _fill(new, checkpointer, stored))
            stack.enter_context(folders.locked(folder))
        write_text(folder / folders.CONFIG, plan.yaml())
        write_manifest(folder, loop.now, hardware.names(loop.parts.actor.device, loop.memory_device), train_state.code)
        watcher.note(_summary(loop, plan, folder))
        return Run(plan, loop, folder, train_state, checkpointer, progress, watcher).train(signals)


def _train_state(plan: Plan, stored: CheckpointReader | None, watcher: Watcher) -> TrainState:
    auto = [key for key in MACHINE_KEYS if getattr(plan.config.run, key) == "auto"]
    code = user_code.fingerprints(plan.config.code)
    if not (stored and (earlier := stored.header.train_state)):
        return TrainState(plan.values(), auto, code)
    for place, fingerprint in code.items():
        if earlier.code.get(place) != fingerprint:
            watcher.warn(f"{place} has changed since the checkpoint. The run goes on with the new code.")
    return replace(earlier, auto=auto, code=code)


def _restore(loop: Loop, stored: CheckpointReader, watcher: Watcher) -> None:
    watcher.note(f"Loading the whole state of step {stored.header.step:,} from {stored.path}")
    if lost := restore(loop, stored):
        why = "env.restore is reset" if loop.config.env.restore == "reset" else "the env could not be replayed to there"
        watcher.warn(f"{len(lost)} of {loop.config.env.streams} streams start a new episode, because {why}.")
    lr = loop.config.learner.optimizer.lr
    if isinstance(lr, Schedule) and lr.end == 0 and int(lr.steps) < loop.config.run.steps:
        watcher.warn(
            f"The learning rate reaches 0 at step {int(lr.steps):,}, and nothing is learned from there on. To learn "
            f"on, give another, as in learner.optimizer.lr={lr.start / 10:g}."
        )


def _fill(folder: Path, checkpointer: Checkpointer, stored: CheckpointReader | None) -> None:
    checkpointer.save_all(folder)
    for name, content in (attachments(stored) if stored and stored.header.train_state else {}).items():
        with replacing(folder / name) as partial:
            partial.write_bytes(content)


def _summary(loop: Loop, plan: Plan, folder: Path) -> str:
    run = plan.config.run
    span = f"from step {loop.now:,} to {run.steps:,}" if loop.now else f"for {run.steps:,} steps"
    return (
        f"Training on {plan.config.env.id} {span} in {folder}\n{len(loop.parts.weights):,} weights, "
        f"{loop.parts.actor.device}, {run.threads} thread{'s' * (run.threads != 1)}, {run.precision}, "
        f"{'compiled' if run.compile else 'not compiled'}"
    )
