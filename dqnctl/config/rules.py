"""What settings mean together: which have no effect, and which cannot work."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dqnctl.config import schema
from dqnctl.config.kinds import Ramp
from dqnctl.config.merge import Settings
from dqnctl.config.schema import Config


class EnvTraits(NamedTuple):
    """What the env offers, whether or not the config uses it."""

    atari: bool
    image: bool
    mask: bool = False
    box_actions: bool = False
    bounded_values: bool = False


class Idle(NamedTuple):
    key: str
    cause: str  # the key that makes it idle
    reason: str


def idle_keys(config: Config, traits: EnvTraits) -> Iterator[Idle]:
    env, network, memory = config.env.id, config.network, config.memory
    if traits.atari:
        yield Idle("env.kwargs", "env.id", "Atari games take env.atari instead")
        yield Idle("env.workers", "env.id", "Atari games run in threads of their own")
    else:
        yield Idle("env.atari", "env.id", f"{env} is not an Atari game")
    if not traits.image:
        yield Idle("env.image", "env.id", f"{env} shows no pictures")
    if not traits.mask:
        yield Idle("env.action_mask", "env.id", f"{env} gives no action mask")
    if not traits.box_actions:
        yield Idle("env.action_bins", "env.id", f"the actions of {env} are not continuous")
    if not traits.bounded_values:
        yield Idle("env.scale_observations", "env.id", f"{env} does not observe a Box of floats with finite bounds")
    if network.torso == "mlp" or not (traits.image and config.env.image):
        yield Idle("network.contrast", "network.torso" if traits.image else "env.id", "there are no convolutions")
    if not network.hidden:
        yield Idle("network.layer_norm", "network.hidden", "there are no hidden layers")
    if isinstance(memory, schema.Prioritized) and not memory.importance_sampling:
        yield Idle("memory.beta", "memory.importance_sampling", "importance sampling is off")
    if isinstance(memory, schema.Rank) and memory.law == "linear":
        yield Idle("memory.alpha", "memory.law", "the linear law has no exponent")
    if memory.sequence and not network.lstm:
        yield Idle("memory.sequence.burn_in", "network.lstm", "there is no LSTM")
    if memory.sequence and memory.type == "uniform":
        yield Idle("memory.sequence.eta", "memory.type", "uniform replay has no priorities")
    if config.policy.type == "apex" and config.env.streams == 1:
        yield Idle("policy.alpha", "env.streams", "the ladder of one stream has one rung")
    if network.head.type != "scalar":
        yield Idle("learner.loss", "network.head.type", f"a {network.head.type} head has a loss of its own")
    if config.learner.target.type == "none":
        yield Idle("learner.double", "learner.target.type", "double Q-learning needs a target network")
    if not config.eval.episodes:
        for key in ("eval.every", "run.stop_at_return"):
            yield Idle(key, "eval.episodes", "eval.episodes is 0")
    elif not config.eval.every:
        yield Idle("run.stop_at_return", "eval.every", "eval.every is null, so the only evaluation is at the end")


def refuse_idle_choices(settings: Settings, idle: Iterable[Idle]) -> None:
    """An idle key is fine if it is inherited or switched off, or if a later layer than its own made it idle."""
    for entry in idle:
        if settings.value(entry.key) is False:
            continue
        cause = settings.origins.get(entry.cause)
        for key, origin in reversed(settings.origins.items()):
            below = key == entry.key or key.startswith(f"{entry.key}.")
            if below and origin.chosen and (cause is None or origin.rank >= cause.rank):
                raise settings.error(f"{key} has no effect: {entry.reason}. Remove it.", key)


def refuse_contradictions(settings: Settings, uses_images: bool) -> None:
    config = settings.config
    env, memory, learner = config.env, config.memory, config.learner
    if config.network.torso not in ("auto", "mlp") and not uses_images:
        raise settings.error(
            f"network.torso has convolutions, and {env.id} gives them no pictures. Set network.torso=auto.",
            *("network.torso", "env.id", "env.image"),
        )
    if learner.double and learner.munchausen:
        raise settings.error(
            "learner.double picks the best next action, and learner.munchausen averages over all of them instead. "
            "Set one of them to false.",
            *("learner.double", "learner.munchausen"),
        )
    if not _explores(config):
        raise settings.error(
            "this agent would never explore after its warm-up. Set network.noisy=true, or use a softmax or an "
            "epsilon_greedy policy with policy.epsilon above 0.",
            *("policy.type", "policy.epsilon", "network.noisy"),
        )
    if config.network.head.type == "categorical" and (bounds := support(config))[0] >= bounds[1]:
        raise settings.error(
            f"network.head.v_min must be below v_max, and they are {bounds[0]:g} and {bounds[1]:g}.",
            *("network.head.v_min", "network.head.v_max"),
        )
    if env.workers > env.streams:
        raise settings.error(
            f"{env.workers} env.workers need at least as many env.streams, not {env.streams}.",
            *("env.workers", "env.streams"),
        )
    if config.network.lstm and not memory.sequence:
        raise settings.error(
            "network.lstm learns from sequences. Set memory.sequence=true, or extend r2d2-small.",
            *("network.lstm", "memory.sequence"),
        )
    if memory.sequence and memory.sequence.overlap >= memory.sequence.length:
        raise settings.error(
            f"memory.sequence.overlap must be below its length, and they are {memory.sequence.overlap} and "
            f"{memory.sequence.length}.",
            *("memory.sequence.overlap", "memory.sequence.length"),
        )
    _refuse_too_little(settings)


def _refuse_too_little(settings: Settings) -> None:
    config = settings.config
    env, memory, learner, steps = config.env, config.memory, config.learner, config.run.steps
    ahead, behind, drawn = learner.n_step, env.frame_stack, "an n-step return"
    if sequence := memory.sequence:
        ahead, drawn = ahead + sequence.length - 1, "a sequence"
        behind += sequence.length - sequence.overlap + (sequence.burn_in if config.network.lstm else 0)
    if steps < ahead * env.streams:
        raise settings.error(
            f"run.steps must be at least {ahead * env.streams:,}, for {drawn} in each of env.streams. Nothing can be "
            "learned before that.",
            *("run.steps", "learner.n_step", "env.streams", "memory.sequence.length"),
        )
    if steps // learner.train_every <= max(memory.warmup, ahead * env.streams - 1) // learner.train_every:
        raise settings.error(
            f"the run would end before its first update: run.steps is {steps:,}, memory.warmup {memory.warmup:,} "
            f"and learner.train_every {learner.train_every:,}. Raise the first, or lower the others.",
            *("run.steps", "memory.warmup", "learner.train_every"),
        )
    if memory.capacity < (least := env.streams * (behind + ahead + 1)):
        raise settings.error(
            f"memory.capacity must be at least {least:,}, to hold a frame stack and {drawn} for each stream.",
            *("memory.capacity", "env.streams", "env.frame_stack", "learner.n_step", "memory.sequence.length"),
        )


def support(config: Config) -> tuple[float, float]:
    """The lowest and highest return of a categorical head."""
    head = config.network.head
    assert isinstance(head, schema.Categorical)
    reach = 10.0 if config.env.reward_clip else round(1 / max(1 - config.learner.gamma, 1e-3), 3)
    return -reach if head.v_min == "auto" else head.v_min, reach if head.v_max == "auto" else head.v_max


def _explores(config: Config) -> bool:
    if config.network.noisy or config.policy.type in ("softmax", "apex"):
        return True
    epsilon = getattr(config.policy, "epsilon", 0)
    return bool(epsilon.start or epsilon.end if isinstance(epsilon, Ramp) else epsilon)
