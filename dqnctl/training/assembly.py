"""From a plan to a training loop that is ready to start."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from dqnctl.backends.accelerated import Accelerated, Backend, nothing
from dqnctl.backends.torch_settings import seed_generators, torch_settings
from dqnctl.builder import Parts, build_agent, build_network
from dqnctl.checkpointing.tensors import CheckpointReader
from dqnctl.core.progress import Watcher
from dqnctl.core.seeds import derive_seed, global_seed
from dqnctl.planning.plan import Plan
from dqnctl.planning.preflight import Preflight
from dqnctl.training.collectors import Accelerate, Collector, EnvCollector
from dqnctl.training.loop import Loop

OpenCollector = Callable[[Plan, Parts], Collector]


def env_collector(plan: Plan, parts: Parts) -> Collector:
    config = plan.config
    envs = plan.factory.vector_env(config.env.streams)
    return EnvCollector(envs, parts.actor, parts.network.noise_size, config.run.seed, config.memory.warmup)


def assemble(
    checked: Preflight,
    stored: CheckpointReader | None,
    stack: ExitStack,
    watcher: Watcher,
    open_collector: OpenCollector,
) -> Loop:
    """The loop's `config` says what really runs."""
    plan, config, device, memory_device = checked.plan, checked.plan.config, checked.device, checked.memory_device
    stack.enter_context(torch_settings(device, int(config.run.threads)))
    stack.enter_context(global_seed(derive_seed(config.run.seed, "training")))
    seed_generators(device, derive_seed(config.run.seed, "training"))  # for the user's modules
    network = build_network(config, plan.spaces)
    if stored and not stored.header.train_state:
        stored.load_weights(network)
    parts = build_agent(config, plan.spaces, device, memory_device, network)
    loop = Loop(config, parts, stack.enter_context(closing(open_collector(plan, parts))), memory_device)
    accelerate(loop, watcher)
    return loop


def accelerate(loop: Loop, watcher: Watcher) -> None:
    """Puts acting and learning on the fastest backends that the settings and the user's parts allow."""
    parts, run = loop.parts, loop.config.run
    # The compiler cannot keep the fused LSTM, and takes longer over an unrolled one than that saves.
    compiling = {
        "Learning": run.compile is True and parts.can_trace_learning and not parts.network.lstm_units,
        "Acting": run.compile is True and parts.can_trace_acting,
    }

    def record() -> None:
        actual = loop.config.run.model_copy(update={"compile": any(compiling.values())})
        loop.config = loop.config.model_copy(update={"run": actual})

    def on_failure(name: str, backend: Backend, cause: str) -> None:
        if backend == "compiled":  # what stops one function from compiling nearly always stops the other too
            compiling.update(dict.fromkeys(compiling if name == "Learning" and not loop.now else [name], False))
            record()
        watcher.warn(f"{name} goes on without {'compiling' if backend == 'compiled' else 'a graph'}. {cause}")

    def accelerator(name: str, can_trace: bool, then: Callable[[], None]) -> Accelerate:
        backends: list[Backend] = ["compiled", "graph"] if compiling[name] else ["graph"]
        backends, failed = backends if can_trace and not run.eager else [], partial(on_failure, name)
        return lambda function, examples, state: Accelerated(
            function, examples, backends, parts.actor.device, state, failed, then
        )

    record()
    if loop.config.run.compile:
        watcher.note("Compiling. The first time is the slowest; run.compile=false skips it.")
    loop.updater.accelerate(accelerator("Learning", parts.can_trace_learning, parts.learner.refresh))
    loop.collector.accelerate(accelerator("Acting", parts.can_trace_acting, nothing))
