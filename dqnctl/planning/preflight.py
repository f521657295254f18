"""Fits a plan to this machine, and refuses what cannot work here, before a run folder is made."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from dqnctl.config.kinds import schedules_in
from dqnctl.core.machine import address_limit, usable_memory
from dqnctl.errors import InputError
from dqnctl.planning import footprint, hardware
from dqnctl.planning.plan import GIB, Plan, settled

BYTES_PER_WEIGHT = 32  # with the target, the gradient and the optimiser's
SAVED_BYTES_PER_WEIGHT = 24  # a checkpoint, the best weights and the last
BYTES_PER_EPISODE = 1024  # of an evaluation, with its actions
BYTES_TO_RUN = GIB // 4  # for the libraries and threads that a run has yet to load


class Need(NamedTuple):
    place: str  # `memory`, `disk` or `gpu`
    size: int  # bytes
    what: str
    advice: str = ""
    per_step: float = 0  # of memory.capacity, if that is what to lower


@dataclass(frozen=True)
class Preflight:
    plan: Plan  # with everything resolved
    device: torch.device
    memory_device: torch.device
    layers: dict[str, int]  # the weights of each
    needs: list[Need]
    available: dict[str, int]  # bytes of `memory`, `disk` and perhaps `gpu`

    @property
    def weights(self) -> int:
        return sum(self.layers.values())

    @property
    def needed(self) -> dict[str, int]:
        return {place: sum(need.size for need in self.needs if need.place == place) for place in self.available}

    @property
    def unfinished(self) -> list[str]:
        """A sentence for each schedule that the run ends before."""
        steps = self.plan.config.run.steps
        return [
            f"{key} gets only to {schedule.at(steps):.3g}, not {schedule.end:g}: its schedule takes "
            f"{int(schedule.steps):,} steps, and the run {steps:,}."
            for key, schedule in schedules_in(self.plan.config)
            if int(schedule.steps) > steps and schedule.start != schedule.end and key not in self.plan.unused
        ]

    def summary(self) -> dict[str, Any]:
        config, spaces = self.plan.config, self.plan.spaces
        return {
            "env": config.env.id,
            "observations": spaces.described(),
            "actions": len(spaces.actions),
            "masked": spaces.masked,
            "layers": self.layers,
            "weights": self.weights,
            "device": str(self.device),
            "steps": config.run.steps,
            "updates": self.plan.updates,
            "bytes": {name: {"needed": size, "available": self.available[name]} for name, size in self.needed.items()},
            "unfinished_schedules": self.unfinished,
            "config": self.plan.values(),
        }


def preflight(plan: Plan, folder: Path, saved_bytes: int = 0) -> Preflight:
    """`saved_bytes` are on the disk already."""
    device = hardware.choose_device(plan.config, plan.any_device)
    plan = replace(plan, config=settled(plan.config, plan.factory.traits))
    layers = footprint.weights_by_layer(plan)
    weights = sum(layers.values())
    plan = replace(plan, config=hardware.resolve(plan, device, weights))
    disk = shutil.disk_usage(next(path for path in [folder.absolute(), *folder.absolute().parents] if path.exists()))
    available = {"memory": usable_memory(), "disk": disk.free + saved_bytes}
    if device.type == "cuda":
        available["gpu"] = torch.cuda.mem_get_info(device)[0]
    needs = [
        Need(_place(device), BYTES_PER_WEIGHT * weights, f"Training {weights:,} weights", "Shrink network.hidden.")
    ]
    _refuse_shortage(needs, available)  # before the network is built to measure its activations
    needs += _step_needs(plan, device)
    memory_device = hardware.choose_memory_device(plan, device, sum(x.size for x in needs if x.place == "gpu"))
    needs += _storage_needs(plan, memory_device, weights)
    _refuse_shortage(needs, available)
    return Preflight(plan, device, memory_device, layers, needs, available)


def refuse_large_evaluation(episodes: int) -> None:
    """For an evaluation outside training, which has no preflight."""
    _refuse_shortage([_evaluation_need(episodes)], {"memory": usable_memory()})


def _place(device: torch.device) -> str:
    return "gpu" if device.type == "cuda" else "memory"


def _evaluation_need(episodes: int) -> Need:
    what = f"An evaluation of {episodes:,} episodes"
    return Need("memory", BYTES_PER_EPISODE * episodes, what, "Ask for fewer, with eval.episodes.")


def _step_needs(plan: Plan, device: torch.device) -> list[Need]:
    """What an update, the envs and an evaluation take."""
    config, sequence = plan.config, plan.config.memory.sequence
    samples = config.learner.batch_size * (sequence.length if sequence else 1)
    streams = config.env.streams + min(config.eval.episodes, int(config.eval.streams))
    per_sample, per_stream = footprint.bytes_per_sample_and_stream(plan)
    lower_batch = f"Lower learner.batch_size{' or memory.sequence.length' * bool(sequence)}, or shrink the network."
    return [
        Need(_place(device), samples * per_sample, f"A batch of {samples:,} steps", lower_batch),
        Need("memory", streams * per_stream, f"Stepping {streams:,} envs", "Lower env.streams or eval.streams."),
        Need("memory", BYTES_TO_RUN, "Any run", "Free some memory, or raise this job's limit."),
        _evaluation_need(config.eval.episodes),
    ]


def _storage_needs(plan: Plan, memory_device: torch.device, weights: int) -> list[Need]:
    run, capacity = plan.config.run, plan.config.memory.capacity
    buffer, per_step = f"replay buffer of {capacity:,} steps", plan.memory_bytes / capacity
    filled = min(1, 2 * run.steps / capacity) * bool(run.checkpoint_every)
    in_memory = per_step
    if run.checkpoint_every and address_limit() and memory_device.type == "cpu":
        # The checkpoint's main file holds all but the rows, and opening it may map it twice.
        in_memory += 2 * (per_step - plan.spaces.row.itemsize)
    weights_only = "With run.checkpoint_every=null, the run keeps weights only."
    return [
        Need(_place(memory_device), round(in_memory * capacity), f"A {buffer}", "", in_memory),
        Need("disk", round(filled * plan.memory_bytes), f"The checkpoint of a {buffer}", weights_only, per_step),
        Need("disk", SAVED_BYTES_PER_WEIGHT * weights, f"Saving {weights:,} weights", "Give another --out."),
    ]


def _refuse_shortage(needs: list[Need], available: dict[str, int]) -> None:
    """Blames the largest need in a place that is short."""
    for place, room in available.items():
        here = [need for need in needs if need.place == place]
        if (excess := sum(need.size for need in here) - room) > 0:
            need = max(here, key=lambda need: need.size)
            left = max(0, need.size - excess)
            fits = int(0.8 * left / need.per_step) if need.per_step else 0
            capacity = f" memory.capacity={round(fits, 2 - len(str(fits)))} would fit." if fits else ""
            raise InputError(
                f"{need.what} needs {need.size / GIB:,.1f} GiB of {place.replace('gpu', 'GPU memory')}, and "
                f"{left / GIB:,.1f} GiB are available for it.{capacity} {need.advice}".rstrip()
            )
