"""Chooses device, threads, precision and compilation from the config and the machine, never from a clock or a cache."""

import math

import torch

from dqnctl.backends.torch_settings import has_bfloat16, has_kernels
from dqnctl.config.kinds import is_code
from dqnctl.config.schema import Config
from dqnctl.core.boards import grid_shape, has_grid
from dqnctl.core.machine import usable_cores
from dqnctl.errors import InputError
from dqnctl.planning.plan import GIB, Plan

MAX_THREADS = 8
WORKLOAD_FOR_THREADS = 2e7  # weights x batch; below it, waking a second thread costs more than it does
WORKLOAD_OF_EMULATOR = 2e6  # weights x samples for each step; below it, learning in bfloat16 keeps up with Atari

# Rough costs in seconds, whose ratios decide whether compiling pays.
COMPILING_COSTS = 12.0
SAVED_PER_ACT, SAVED_PER_UPDATE, SAVED_PER_WEIGHT, SAVED_PER_PIXEL, SAVED_PER_CELL = 5e-6, 120e-6, 3e-9, 5e-9, 300e-9


def choose_device(config: Config, or_another: bool = False) -> torch.device:
    name, count = config.run.device, torch.cuda.device_count
    if name.startswith("cuda"):
        index = int(name.partition(":")[2] or 0)
        if index < count() and has_kernels(index):
            return torch.device("cuda", index)
        if not or_another:
            raise InputError(
                f"This build of torch has no kernels for {name}, a {torch.cuda.get_device_name(index)}. Install a "
                "build for another version of CUDA, or use --device cpu."
                if index < count()
                else f"There is no device {name}: torch sees {count()} GPUs. Use --device cpu."
            )
    gains = name != "cpu" and not config.network.is_table and torch.cuda.is_available()
    usable = (torch.device("cuda", index) for index in range(count() if gains else 0) if has_kernels(index))
    return next(usable, torch.device("cpu"))


def names(device: torch.device, memory_device: torch.device) -> dict[str, str]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    return {"device": name, "memory_device": memory_device.type}


def choose_memory_device(plan: Plan, device: torch.device, learner_bytes: int = 0) -> torch.device:
    """The learner's device, unless the replay buffer would leave it too little room."""
    if device.type == "cuda" and plan.memory_bytes + learner_bytes > torch.cuda.mem_get_info(device)[0] - 2 * GIB:
        return torch.device("cpu")
    return device


def choose_threads(config: Config, device: torch.device, workload: float) -> int:
    if config.run.threads != "auto":
        return config.run.threads
    if device.type == "cuda":  # idle threads spin, which would take cores from the envs
        return 1
    return min(usable_cores(), MAX_THREADS) if _convolves(config) or workload >= WORKLOAD_FOR_THREADS else 1


def resolve(plan: Plan, device: torch.device, weights: int) -> Config:
    """The plan's config with no `auto` left in threads, precision and compilation."""
    config, run = plan.config, plan.config.run
    length = config.memory.sequence.length if config.memory.sequence else 1
    workload, precision = weights * config.learner.batch_size * length, run.precision
    if precision == "auto":
        suits = (
            _convolves(config) and plan.spaces.has_image and not is_code(config.network.torso) and has_bfloat16(device)
        )
        precision = "bfloat16" if suits else "float32"
    threads = choose_threads(config, device, workload)
    is_light = precision == "bfloat16" and workload * plan.updates < WORKLOAD_OF_EMULATOR * (
        run.steps - config.memory.warmup
    )
    if run.threads == "auto" and plan.factory.traits.atari and config.env.streams > 1 and is_light:
        threads = max(1, min(threads, usable_cores() - 1))  # the emulator steps during an update, on a core of its own
    choices: dict[str, object] = {"threads": threads, "precision": precision}
    if run.compile == "auto":
        pixels = config.env.frame_stack * sum(math.prod(x.shape) for x in plan.spaces.inputs if x.kind == "image")
        cells = sum(math.prod(grid_shape(x)[1:]) for x in plan.spaces.inputs if has_grid(x) and _convolves(config))
        per_sample = pixels * SAVED_PER_PIXEL + cells * SAVED_PER_CELL
        per_update = SAVED_PER_UPDATE + weights * SAVED_PER_WEIGHT + config.learner.batch_size * per_sample
        saved = run.steps / config.env.streams * SAVED_PER_ACT + (not config.network.lstm) * plan.updates * per_update
        choices["compile"] = (
            device.type == "cpu" and saved > COMPILING_COSTS and not (run.eager or is_code(config.network.torso))
        )
    return config.model_copy(update={"run": run.model_copy(update=choices)})


def _convolves(config: Config) -> bool:
    return not (config.network.torso == "mlp" or config.network.is_table)
