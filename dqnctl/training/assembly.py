"""From a plan to a training loop that is ready to start."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace

import torch

from dqnctl.backends.torch_settings import torch_settings
from dqnctl.builder import Parts, build_agent, build_network
from dqnctl.checkpointing.tensors import CheckpointReader
from dqnctl.core.progress import Watcher
from dqnctl.core.seeds import derive_seed, global_seed
from dqnctl.planning.plan import Plan
from dqnctl.planning.preflight import Preflight
from dqnctl.training.loop import Loop

OpenLoop = Callable[[Plan, Parts, torch.device], Loop]


def local_loop(plan: Plan, parts: Parts, memory_device: torch.device) -> Loop:
    return Loop(plan.config, parts, plan.factory.vector_env(plan.config.env.streams), memory_device)


def assemble(
    flight: Preflight, stored: CheckpointReader | None, stack: ExitStack, watcher: Watcher, open_loop: OpenLoop
) -> tuple[Plan, Loop]:
    plan, config, device, memory_device = flight.plan, flight.plan.config, flight.device, flight.memory_device
    stack.enter_context(torch_settings(device, int(config.run.threads)))
    stack.enter_context(global_seed(derive_seed(config.run.seed, "training")))
    torch.default_generator.manual_seed(derive_seed(config.run.seed, "training"))  # for the user's modules
    network = build_network(config, plan.spaces)
    if stored and not stored.header.train_state:
        stored.load_weights(network)
    parts = build_agent(config, plan.spaces, device, memory_device, network)
    loop = open_loop(plan, parts, memory_device)
    stack.enter_context(closing(loop.envs))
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
