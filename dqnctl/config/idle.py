"""Which settings have no effect, given the others and the env."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dqnctl.config import schema
from dqnctl.config.kinds import is_code
from dqnctl.config.merge import Settings
from dqnctl.config.schema import Config

MAX_TABLE = 2**20  # entries, one for each state and action


class EnvTraits(NamedTuple):
    """What the env offers, whether or not the config uses it."""

    atari: bool
    image: bool
    mask: bool = False
    box_actions: bool = False
    bounded_values: bool = False
    states: int | None = None  # if they are discrete
    actions: int = 0

    @property
    def fits_table(self) -> bool:
        return fits_table(self.states, self.actions)


def fits_table(states: int | None, actions: int) -> bool:
    return states is not None and states * actions <= MAX_TABLE


class Idle(NamedTuple):
    key: str
    cause: str  # the key that makes it idle
    reason: str


def idle_keys(config: Config, traits: EnvTraits) -> Iterator[Idle]:
    for section in (_idle_in_env, _idle_in_network, _idle_in_memory, _idle_in_policy, _idle_in_learner, _idle_in_eval):
        yield from section(config, traits)


def _idle_in_env(config: Config, traits: EnvTraits) -> Iterator[Idle]:
    env = config.env.id
    if traits.atari:
        for key in ("env.kwargs", "env.wrappers", "eval.env_kwargs"):
            yield Idle(key, "env.id", "Atari games take env.atari instead")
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


def _idle_in_network(config: Config, traits: EnvTraits) -> Iterator[Idle]:
    network = config.network
    if not is_code(network.torso):
        yield Idle("network.torso_kwargs", "network.torso", "the torso is not one of your own")
    if network.torso == "mlp" or is_code(network.torso) or not (traits.image and config.env.image):
        yield Idle(
            "network.contrast", "network.torso" if traits.image else "env.id", "there are no built-in convolutions"
        )
    if network.torso == "table":
        for key in ("hidden", "layer_norm", "dueling", "noisy", "lstm"):
            yield Idle(f"network.{key}", "network.torso", "a table has no layers")
        yield Idle("env.frame_stack", "network.torso", "a table looks up one observation")
        yield Idle("run.precision", "network.torso", "a table holds float32")
    elif not network.hidden:
        yield Idle("network.layer_norm", "network.hidden", "there are no hidden layers")


def _idle_in_memory(config: Config, traits: EnvTraits) -> Iterator[Idle]:
    memory = config.memory
    if isinstance(memory, schema.Prioritized) and not memory.importance_sampling:
        yield Idle("memory.beta", "memory.importance_sampling", "importance sampling is off")
    if isinstance(memory, schema.Rank) and memory.law == "linear":
        yield Idle("memory.alpha", "memory.law", "the linear law has no exponent")
    if memory.sequence and not config.network.lstm:
        yield Idle("memory.sequence.burn_in", "network.lstm", "there is no LSTM")
    if memory.sequence and memory.type == "uniform":
        yield Idle("memory.sequence.eta", "memory.type", "uniform replay has no priorities")


def _idle_in_policy(config: Config, traits: EnvTraits) -> Iterator[Idle]:
    policy = config.policy
    if policy.type == "apex" and config.env.streams == 1:
        yield Idle("policy.alpha", "env.streams", "the ladder of one stream has one rung")
    if isinstance(policy, schema.Counting) and traits.fits_table:
        yield Idle("policy.hash_bits", "env.id", f"the states of {config.env.id} are counted exactly")
    if isinstance(policy, schema.Counting) and not policy.counts_rewards(traits.states):
        yield Idle("policy.reward_range", "policy.means", "the means are the network's values")


def _idle_in_learner(config: Config, traits: EnvTraits) -> Iterator[Idle]:
    learner, head = config.learner, config.network.head.type
    if isinstance(learner, schema.Bootstrapping) and head != "scalar":
        yield Idle("learner.loss", "network.head.type", f"a {head} head has a loss of its own")
    if isinstance(learner, schema.Bootstrapping) and (head != "scalar" or not is_code(learner.loss)):
        yield Idle("learner.loss_kwargs", "learner.loss", "the loss is not one of your own")
    if isinstance(learner, schema.QLearning) and learner.target.type == "none":
        yield Idle("learner.double", "learner.target.type", "double Q-learning needs a target network")
    if isinstance(learner, schema.QLearning) and config.memory.type == "latest":
        for key in ("learner.train_every", "learner.updates"):
            yield Idle(key, "memory.type", "the latest memory is learned from as soon as it has a batch")


def _idle_in_eval(config: Config, traits: EnvTraits) -> Iterator[Idle]:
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
