"""What settings mean together: which have no effect, and which cannot work."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dqnctl.config.merge import Settings
from dqnctl.config.schema import Config


class Idle(NamedTuple):
    key: str
    cause: str  # the key that makes it idle
    reason: str


def idle_keys(config: Config, is_atari: bool, has_image: bool, has_mask: bool) -> Iterator[Idle]:
    env = config.env.id
    if is_atari:
        yield Idle("env.kwargs", "env.id", "Atari games take env.atari instead")
    else:
        yield Idle("env.atari", "env.id", f"{env} is not an Atari game")
    if not has_image:
        yield Idle("env.image", "env.id", f"{env} shows no pictures")
    if not has_mask:
        yield Idle("env.action_mask", "env.id", f"{env} gives no action mask")
    if config.learner.target.type == "none":
        yield Idle("learner.double", "learner.target.type", "double Q-learning needs a target network")
    if not config.eval.episodes:
        for key in ("eval.every", "run.stop_at_return"):
            yield Idle(key, "eval.episodes", "eval.episodes is 0")
    elif not config.eval.every:
        yield Idle("run.stop_at_return", "eval.every", "eval.every is null, so the only evaluation is at the end")


def refuse_idle_choices(settings: Settings, idle: Iterable[Idle]) -> None:
    """An idle key is fine if it is inherited, or if a later layer than its own made it idle."""
    for entry in idle:
        cause = settings.origins.get(entry.cause)
        for key, origin in reversed(settings.origins.items()):
            below = key == entry.key or key.startswith(f"{entry.key}.")
            if below and origin.chosen and (cause is None or origin.rank >= cause.rank):
                raise settings.error(f"{key} has no effect: {entry.reason}. Remove it.", key)


def refuse_contradictions(settings: Settings, uses_images: bool) -> None:
    config = settings.config
    env, memory, learner, steps = config.env, config.memory, config.learner, config.run.steps
    if config.network.torso not in ("auto", "mlp") and not uses_images:
        raise settings.error(
            f"network.torso has convolutions, and {env.id} gives them no pictures. Set network.torso=auto.",
            *("network.torso", "env.id", "env.image"),
        )
    # The first return is complete once every stream has gone n steps.
    waits = max(memory.warmup, learner.n_step * env.streams - 1)
    if steps // learner.train_every <= waits // learner.train_every:
        raise settings.error(
            f"the run would end before its first update: run.steps is {steps:,}, memory.warmup {memory.warmup:,} "
            f"and learner.train_every {learner.train_every:,}. Raise the first, or lower the others.",
            *("run.steps", "memory.warmup", "learner.train_every"),
        )
    if memory.capacity < (least := env.streams * (env.frame_stack + learner.n_step + 1)):
        raise settings.error(
            f"memory.capacity must be at least {least:,}, to hold a frame stack and an n-step return for each stream.",
            *("memory.capacity", "env.streams", "env.frame_stack", "learner.n_step"),
        )
