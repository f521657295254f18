"""From a plan to a run that is ready to go."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import torch

from dqnctl.builder import build_agent, build_network
from dqnctl.core.seeds import derive_seed, global_seed
from dqnctl.training import hardware
from dqnctl.training.files import claim_folder
from dqnctl.training.logs import write_manifest
from dqnctl.training.loop import Loop
from dqnctl.training.plan import Plan, refuse_oversized_memory, settled
from dqnctl.training.progress import Progress, Result, Watcher
from dqnctl.training.run import Run


def launch(plan: Plan, name: str, out: Path | None, watcher: Watcher) -> Result:
    progress = Progress(plan.config.run.steps, plan.config.run.time_limit)
    device = hardware.choose_device(plan.config.run.device)
    memory_device = hardware.choose_memory_device(plan, device)
    if memory_device.type == "cpu":
        refuse_oversized_memory(plan)
    plan = replace(plan, config=settled(plan.config, plan.spaces.has_image))
    with torch.device("meta"):  # counted without being allocated
        weights = sum(tensor.numel() for tensor in build_network(plan.config, plan.spaces).parameters())
    config = hardware.resolve(plan, device, weights)

    with (
        hardware.tuned(device, int(config.run.threads)),
        global_seed(derive_seed(config.run.seed, "training")),
        closing(plan.source.streams(config.env.streams)) as streams,
    ):
        loop = Loop(config, build_agent(config, plan.spaces, device, memory_device), streams, memory_device)
        if config.run.compile and not _compile(loop, watcher):
            config = config.model_copy(update={"run": config.run.model_copy(update={"compile": False})})
        plan = replace(plan, config=config)
        folder = claim_folder(out, name)
        write_manifest(folder, device, memory_device)
        (folder / "config.yaml").write_text(plan.yaml(), encoding="utf-8")
        threads = f"{config.run.threads} thread{'s' * (config.run.threads != 1)}"
        watcher.note(
            f"Training on {config.env.id} for {config.run.steps:,} steps in {folder}\n{weights:,} weights, {device}, "
            f"{threads}, {config.run.precision}, {'compiled' if config.run.compile else 'not compiled'}"
        )
        return Run(plan, loop, folder, progress, watcher).train()


def _compile(loop: Loop, watcher: Watcher) -> bool:
    watcher.note("Compiling. The first time is the slowest; run.compile=false skips it.")
    try:
        loop.accelerate(compile=True)
    except Exception as error:  # a missing compiler, header or OpenMP library; each fails in its own way
        reason = str(error).strip().partition("\n")[0]
        watcher.note(f"Going on without compiling, which needs a C++ compiler and Python's headers ({reason}).")
        return False
    return True
