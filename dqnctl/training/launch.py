"""From a plan to a run that goes: anew, from weights, or from a whole state."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import torch

from dqnctl.builder import Parts, build_agent, build_network
from dqnctl.config.kinds import Ramp
from dqnctl.core import user_code
from dqnctl.core.seeds import derive_seed, global_seed
from dqnctl.storage import folder as folders
from dqnctl.storage.checkpoints import attachments
from dqnctl.storage.files import replacing, write_text
from dqnctl.storage.header import Standing, size_on_disk
from dqnctl.storage.logs import write_manifest
from dqnctl.storage.tensors import Stored
from dqnctl.training import hardware
from dqnctl.training.continuation import MACHINE_KEYS
from dqnctl.training.keeper import Keeper
from dqnctl.training.loop import Loop
from dqnctl.training.plan import Plan
from dqnctl.training.preflight import Preflight, preflight
from dqnctl.training.progress import Progress, Result, Watcher
from dqnctl.training.run import Run
from dqnctl.training.signals import DeferredSignals
from dqnctl.training.snapshot import restore
from dqnctl.training.weights import load_weights

OpenLoop = Callable[[Plan, Parts, torch.device], Loop]


def local_loop(plan: Plan, parts: Parts, memory_device: torch.device) -> Loop:
    return Loop(plan.config, parts, plan.source.streams(plan.config.env.streams), memory_device)


def launch(
    plan: Plan, destination: folders.Destination, watcher: Watcher, start: Path | None, open_loop: OpenLoop
) -> Result:
    stored = Stored(start) if start else None
    standing = _standing(plan, stored, watcher)
    progress = Progress.after(plan.config.run, standing)
    in_place = stored.header if stored and destination.in_place else None
    flight = preflight(
        plan, destination.out or folders.RUNS, size_on_disk(start, in_place) if start and in_place else 0
    )
    for sentence in flight.unfinished:
        watcher.note(sentence)
    with ExitStack() as stack:
        plan, loop = _assemble(flight, stored, stack, watcher, open_loop)
        if stored and stored.header.standing:
            _restore(loop, stored, watcher)
        else:
            loop.start(stored.header.statistics if stored else [])
        progress.steps = loop.now

        signals = stack.enter_context(DeferredSignals())
        keeper = Keeper(plan, loop, standing, in_place)
        if destination.in_place and destination.out:
            folder = destination.out
        else:
            folder = folders.create(destination.out, destination.name, lambda new: _fill(new, keeper, stored))
            stack.enter_context(folders.locked(folder))
        write_text(folder / folders.CONFIG, plan.yaml())
        write_manifest(folder, loop.now, hardware.names(loop.parts.actor.device, loop.memory_device), standing.code)
        watcher.note(_summary(loop, plan, folder))
        return Run(plan, loop, folder, standing, keeper, progress, watcher).train(signals)


def _standing(plan: Plan, stored: Stored | None, watcher: Watcher) -> Standing:
    auto = [key for key in MACHINE_KEYS if getattr(plan.config.run, key) == "auto"]
    code = user_code.fingerprints(plan.config.code)
    if not (stored and (earlier := stored.header.standing)):
        return Standing(plan.values(), auto, code)
    for place, fingerprint in code.items():
        if earlier.code.get(place) != fingerprint:
            watcher.warn(f"{place} has changed since the checkpoint. The run goes on with the new code.")
    return replace(earlier, auto=auto, code=code)


def _assemble(
    flight: Preflight, stored: Stored | None, stack: ExitStack, watcher: Watcher, open_loop: OpenLoop
) -> tuple[Plan, Loop]:
    plan, config, device, memory_device = flight.plan, flight.plan.config, flight.device, flight.memory_device
    stack.enter_context(hardware.tuned(device, int(config.run.threads)))
    stack.enter_context(global_seed(derive_seed(config.run.seed, "training")))
    torch.default_generator.manual_seed(derive_seed(config.run.seed, "training"))  # for the user's modules
    network = build_network(config, plan.spaces)
    if stored and not stored.header.standing:
        load_weights(network, stored)
    parts = build_agent(config, plan.spaces, device, memory_device, network)
    loop = open_loop(plan, parts, memory_device)
    stack.enter_context(closing(loop.streams))
    if config.run.compile and not _compile(loop, watcher):
        config = config.model_copy(update={"run": config.run.model_copy(update={"compile": False})})
    return replace(plan, config=config), loop


def _compile(loop: Loop, watcher: Watcher) -> bool:
    watcher.note("Compiling. The first time is the slowest; run.compile=false skips it.")
    try:
        loop.accelerate(compile=True)
    except Exception as error:  # a missing compiler, header or OpenMP library; each fails in its own way
        reason = str(error).strip().partition("\n")[0]
        watcher.note(f"Going on without compiling, which needs a C++ compiler and Python's headers ({reason}).")
        return False
    return True


def _restore(loop: Loop, stored: Stored, watcher: Watcher) -> None:
    watcher.note(f"Loading the whole state of step {stored.header.step:,} from {stored.path}")
    if lost := restore(loop, stored):
        why = "env.restore is reset" if loop.config.env.restore == "reset" else "the env could not be replayed to there"
        watcher.warn(f"{len(lost)} of {loop.config.env.streams} streams start a new episode, because {why}.")
    lr = loop.config.learner.optimizer.lr
    if isinstance(lr, Ramp) and lr.end == 0 and int(lr.steps) < loop.config.run.steps:
        watcher.warn(
            f"The learning rate reaches 0 at step {int(lr.steps):,}, and nothing is learned from there on. To learn "
            f"on, give another, as in learner.optimizer.lr={lr.start / 10:g}."
        )


def _fill(folder: Path, keeper: Keeper, stored: Stored | None) -> None:
    keeper.save_all(folder)
    for name, content in (attachments(stored) if stored and stored.header.standing else {}).items():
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
