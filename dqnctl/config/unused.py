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
    values: bool = False  # it observes numbers that are neither categories nor images
    grid: bool = False  # some of them in an array of two or three axes
    board: bool = False  # which is a board
    states: int | None = None  # if they are discrete
    actions: int = 0

    @property
    def fits_table(self) -> bool:
        return fits_table(self.states, self.actions)


def fits_table(states: int | None, actions: int) -> bool:
    return states is not None and states * actions <= MAX_TABLE


class Unused(NamedTuple):
    key: str
    cause: str  # the key that makes it unused
    reason: str


def unused_keys(config: Config, traits: EnvTraits) -> Iterator[Unused]:
    for section in (
        _unused_in_env,
        _unused_in_network,
        _unused_in_memory,
        _unused_in_policy,
        _unused_in_learner,
        _unused_in_eval,
    ):
        yield from section(config, traits)


def _unused_in_env(config: Config, traits: EnvTraits) -> Iterator[Unused]:
    env = config.env.id
    if traits.atari:
        for key in ("env.kwargs", "env.wrappers", "eval.env_kwargs"):
            yield Unused(key, "env.id", "Atari games take env.atari instead")
        yield Unused("env.workers", "env.id", "Atari games run in threads of their own")
    else:
        yield Unused("env.atari", "env.id", f"{env} is not an Atari game")
    if not traits.image:
        yield Unused("env.image", "env.id", f"{env} shows no images")
    if not traits.mask:
        yield Unused("env.action_mask", "env.id", f"{env} gives no action mask")
    if not traits.box_actions:
        yield Unused("env.action_bins", "env.id", f"the actions of {env} are not continuous")
    if not traits.bounded_values:
        yield Unused("env.scale_observations", "env.id", f"{env} does not observe a Box of floats with finite bounds")


def _unused_in_network(config: Config, traits: EnvTraits) -> Iterator[Unused]:
    network = config.network
    if not is_code(network.torso):
        yield Unused("network.torso_kwargs", "network.torso", "the torso is not one of your own")
    if network.torso in ("mlp", "board") or is_code(network.torso) or not (traits.image and config.env.image):
        yield Unused(
            "network.contrast", "network.torso" if traits.image else "env.id", "there are no built-in convolutions"
        )
    if not traits.values and (config.env.image or not traits.image):
        yield Unused("network.normalize", "env.id", f"{config.env.id} observes only categories or images")
    if not traits.grid or network.torso == "mlp":
        yield Unused(
            "network.flatten", "network.torso" if traits.grid else "env.id", "no array of values reaches a torso"
        )
    if network.is_table:
        for key in ("hidden", "layer_norm", "dueling", "noisy", "lstm", "activation", "normalize", "flatten"):
            yield Unused(f"network.{key}", "network.torso", "a table has no layers")
        yield Unused("env.frame_stack", "network.torso", "a table looks up one observation")
        yield Unused("run.precision", "network.torso", "a table holds float32")
    elif not network.hidden:
        yield Unused("network.layer_norm", "network.hidden", "there are no hidden layers")


def _unused_in_memory(config: Config, traits: EnvTraits) -> Iterator[Unused]:
    memory = config.memory
    if isinstance(memory, schema.Prioritized) and not memory.importance_sampling:
        yield Unused("memory.beta", "memory.importance_sampling", "importance sampling is off")
    if isinstance(memory, schema.Rank) and memory.law == "linear":
        yield Unused("memory.alpha", "memory.law", "the linear law has no exponent")
    if memory.sequence and not config.network.lstm:
        yield Unused("memory.sequence.burn_in", "network.lstm", "there is no LSTM")
    if memory.sequence and not memory.has_priorities:
        yield Unused("memory.sequence.eta", "memory.type", "uniform replay has no priorities")


def _unused_in_policy(config: Config, traits: EnvTraits) -> Iterator[Unused]:
    policy = config.policy
    if len(policy.epsilons(config.env.streams)) == 1:
        yield Unused("policy.alpha", "env.streams", "a single stream has a single epsilon")
    if isinstance(policy, schema.Counting) and traits.fits_table:
        yield Unused("policy.hash_bits", "env.id", f"the states of {config.env.id} are counted exactly")
    if isinstance(policy, schema.Counting) and not policy.counts_rewards(traits.states):
        yield Unused("policy.reward_range", "policy.means", "the means are the network's values")


def _unused_in_learner(config: Config, traits: EnvTraits) -> Iterator[Unused]:
    learner, head = config.learner, config.network.head.type
    if isinstance(learner, schema.Bootstrapping) and head != "scalar":
        yield Unused("learner.loss", "network.head.type", f"the head {head} has a loss of its own")
    if isinstance(learner, schema.Bootstrapping) and (head != "scalar" or not is_code(learner.loss)):
        yield Unused("learner.loss_kwargs", "learner.loss", "the loss is not one of your own")
    if isinstance(learner, schema.Bootstrapping) and is_code(head):
        yield Unused("learner.rescale", "network.head.type", "a head of your own chooses its own scale")
    if isinstance(learner, schema.Bootstrapping) and (cause := config.fixed_value_units):
        yield Unused("learner.normalize_rewards", cause, f"{cause} already fixes the units of the values")
    if isinstance(learner, schema.QLearning) and is_code(learner.target_rule.type):
        for key in ("learner.double", "learner.munchausen"):
            yield Unused(key, "learner.target_rule.type", "the target rule is one of your own")
    if isinstance(learner, schema.QLearning) and learner.munchausen:
        yield Unused(
            "learner.double", "learner.munchausen", "Munchausen averages over the next actions, and picks none"
        )
    if isinstance(learner, schema.QLearning) and learner.target.type == "none":
        yield Unused("learner.double", "learner.target.type", "double Q-learning needs a target network")
    if isinstance(learner, schema.QLearning) and not config.memory.replays:
        for key in ("learner.train_every", "learner.updates"):
            yield Unused(key, "memory.type", "memory.type=latest learns as soon as it has a batch")


def _unused_in_eval(config: Config, traits: EnvTraits) -> Iterator[Unused]:
    if not config.eval.episodes:
        for key in ("eval.every", "run.stop_at_return"):
            yield Unused(key, "eval.episodes", "eval.episodes is 0")
    elif not config.eval.every:
        yield Unused("run.stop_at_return", "eval.every", "eval.every is null, so the only evaluation is at the end")


def refuse_unused_choices(settings: Settings, unused: Iterable[Unused]) -> None:
    """An unused key is fine if it is inherited or switched off, or if a later layer than its own made it unused."""
    for entry in unused:
        if settings.value(entry.key) is False:
            continue
        cause = settings.provenance.get(entry.cause)
        for key, source in reversed(settings.provenance.items()):
            below = key == entry.key or key.startswith(f"{entry.key}.")
            if below and source.chosen and (cause is None or source.rank >= cause.rank):
                raise settings.error(f"{key} has no effect: {entry.reason}. Remove it.", key)
