"""Fits a plan to this machine, and refuses what cannot work here, before a run folder is made."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from dqnctl.builder import build_network
from dqnctl.config.kinds import Schedule, Section, is_code
from dqnctl.core.machine import usable_memory
from dqnctl.errors import InputError
from dqnctl.planning import hardware
from dqnctl.planning.plan import GIB, Plan, settled

BYTES_PER_WEIGHT = 32  # with the target, the gradient and the optimiser's
SAVED_BYTES_PER_WEIGHT = 24  # a checkpoint, the best weights and the last


@dataclass(frozen=True)
class Preflight:
    plan: Plan  # with everything resolved
    device: torch.device
    memory_device: torch.device
    layers: dict[str, int]  # the weights of each
    available: dict[str, int]  # bytes of `memory`, `disk` and perhaps `gpu`

    @property
    def weights(self) -> int:
        return sum(self.layers.values())

    @property
    def needed(self) -> dict[str, int]:
        plan, config = self.plan, self.plan.config
        needed = dict.fromkeys(self.available, 0)
        needed["gpu" if self.device.type == "cuda" else "memory"] += BYTES_PER_WEIGHT * self.weights
        needed["gpu" if self.memory_device.type == "cuda" else "memory"] += plan.memory_bytes
        filled = min(1, 2 * config.run.steps / config.memory.capacity) * bool(config.run.checkpoint_every)
        needed["disk"] = SAVED_BYTES_PER_WEIGHT * self.weights + round(filled * plan.memory_bytes)
        return needed

    @property
    def unfinished(self) -> list[str]:
        """A sentence for each schedule that the run ends before."""
        steps = self.plan.config.run.steps
        return [
            f"{key} gets only to {schedule.at(steps):.3g}, not {schedule.end:g}: its schedule takes "
            f"{int(schedule.steps):,} steps, and the run {steps:,}."
            for key, schedule in _schedules(self.plan.config)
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
    plan = replace(plan, config=settled(plan.config, plan.spaces.has_image))
    # Counted without being allocated, unless the user's code is part of it.
    with torch.device("cpu" if is_code(plan.config.network.torso) else "meta"):
        network = build_network(plan.config, plan.spaces)
    own = {name: list(module.parameters(recurse=False)) for name, module in network.named_modules()}
    layers = {
        f"{name or 'table'} {list(weights[0].shape)}": sum(tensor.numel() for tensor in weights)
        for name, weights in own.items()
        if weights
    }
    disk = shutil.disk_usage(next(path for path in [folder.absolute(), *folder.absolute().parents] if path.exists()))
    available = {"memory": usable_memory(), "disk": disk.free + saved_bytes}
    if device.type == "cuda":
        available["gpu"] = torch.cuda.mem_get_info(device)[0]
    plan = replace(plan, config=hardware.resolve(plan, device, sum(layers.values())))
    result = Preflight(plan, device, hardware.choose_memory_device(plan, device), layers, available)
    _refuse_shortage(result)
    return result


def _refuse_shortage(flight: Preflight) -> None:
    plan, available = flight.plan, flight.available
    if (needed := BYTES_PER_WEIGHT * flight.weights) > available.get("gpu", available["memory"]):
        raise InputError(
            f"Training {flight.weights:,} weights needs about {needed / GIB:,.0f} GiB. Shrink network.hidden."
        )
    for place, what, otherwise in [
        ("memory", "A replay memory", ""),
        ("disk", "The checkpoint of a replay memory", " With run.checkpoint_every=null, the run keeps weights only."),
    ]:
        if (needed := flight.needed[place]) > available[place]:
            fits = int(0.8 * available[place] / plan.memory_bytes * plan.config.memory.capacity)
            raise InputError(
                f"{what} of {plan.config.memory.capacity:,} steps needs {needed / GIB:,.1f} GiB of {place}, and "
                f"{available[place] / GIB:,.1f} GiB are available. memory.capacity={round(fits, 2 - len(str(fits)))} "
                f"would fit.{otherwise}"
            )


def _schedules(section: Section, prefix: str = "") -> Iterator[tuple[str, Schedule[float]]]:
    for name, value in section:
        if isinstance(value, Schedule):
            yield prefix + name, value
        elif isinstance(value, Section):
            yield from _schedules(value, f"{prefix}{name}.")
