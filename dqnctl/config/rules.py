"""Settings that cannot work together."""

from dqnctl.config import schema
from dqnctl.config.kinds import Schedule, highest, is_code, schedules_in
from dqnctl.config.merge import Settings
from dqnctl.config.schema import Config
from dqnctl.config.unused import MAX_TABLE, EnvTraits


def refuse_contradictions(settings: Settings, traits: EnvTraits) -> None:
    config = settings.config
    env, memory, learner = config.env, config.memory, config.learner
    convolves = config.network.torso not in ("auto", "mlp", "table") and not is_code(config.network.torso)
    if convolves and not ((traits.image and env.image) or traits.grid):
        raise settings.error(
            f"network.torso has convolutions, and {env.id} gives them no images or boards. Set network.torso=auto.",
            *("network.torso", "env.id", "env.image"),
        )
    if config.network.is_table and not traits.fits_table:
        raise settings.error(
            f"a table needs discrete observations and at most {MAX_TABLE:,} entries, which {env.id} does not offer. "
            "Set network.torso=auto.",
            *("network.torso", "env.id"),
        )
    if isinstance(config.policy, schema.Counting) and (span := config.policy.reward_range)[0] >= span[1]:
        raise settings.error("policy.reward_range must be [low, high], with low below high.", "policy.reward_range")
    _refuse_off_policy(settings)
    if not _explores(config):
        raise settings.error(
            "this agent would never explore after its warm-up. Set network.noisy=true, or use a softmax or an "
            "epsilon_greedy policy with policy.epsilon above 0.",
            *("policy.type", "policy.epsilon", "network.noisy"),
        )
    if isinstance(config.network.head, schema.Categorical) and (bounds := support(config))[0] >= bounds[1]:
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
            "network.lstm learns from replayed sequences. Set memory.sequence=true, or extend r2d2-small.",
            *("network.lstm", "memory.sequence", "memory.type"),
        )
    if memory.sequence and memory.sequence.overlap >= memory.sequence.length:
        raise settings.error(
            f"memory.sequence.overlap must be below its length, and they are {memory.sequence.overlap} and "
            f"{memory.sequence.length}.",
            *("memory.sequence.overlap", "memory.sequence.length"),
        )
    if getattr(learner, "td_lambda", 0) and not (
        memory.sequence and learner.n_step == 1 and config.network.head.type == "scalar"
    ):
        raise settings.error(
            "learner.td_lambda mixes single values along sequences. It needs memory.sequence, learner.n_step=1 and "
            "network.head=scalar.",
            *("learner.td_lambda", "memory.sequence", "learner.n_step", "network.head.type"),
        )
    if config.policy.type == "bootstrapped" and config.network.head.type != "ensemble":
        raise settings.error(
            "policy=bootstrapped follows the members of an ensemble. Set network.head=ensemble.",
            *("policy.type", "network.head.type"),
        )
    if config.run.eager and config.run.compile is True:
        raise settings.error("run.eager rules out run.compile=true. Drop one of them.", "run.eager", "run.compile")
    for key, schedule in schedules_in(config):
        if schedule.shape == "exponential" and not (schedule.start > 0 and schedule.end > 0):
            raise settings.error(
                f"{key} is exponential, and so can neither start nor end at 0.",
                *(f"{key}.{name}" for name in ("shape", "start", "end")),
            )
    _refuse_too_little(settings)


def _refuse_off_policy(settings: Settings) -> None:
    config, name = settings.config, settings.config.learner.type
    if config.learner.on_policy and config.memory.replays:
        raise settings.error(
            f"{name} learns about the policy that is acting now, which replay would mix with older ones. Set "
            "memory.type=latest.",
            *("learner.type", "memory.type"),
        )
    if not config.learner.learns_values and (config.policy.type != "softmax" or config.network.head.type != "scalar"):
        raise settings.error(
            f"{name} learns a softmax over one number for each action. Set policy=softmax and network.head=scalar.",
            *("learner.type", "policy.type", "network.head.type"),
        )


def _refuse_too_little(settings: Settings) -> None:
    config = settings.config
    env, memory, learner, steps = config.env, config.memory, config.learner, config.run.steps
    ahead, behind, drawn = highest(learner.n_step), env.frame_stack, "an n-step return"
    if sequence := memory.sequence:
        ahead, drawn = ahead + sequence.length - 1, "a sequence"
        behind += sequence.length - sequence.overlap + (sequence.burn_in if config.network.lstm else 0)
    if steps < ahead * env.streams:
        raise settings.error(
            f"run.steps must be at least {ahead * env.streams:,}, for {drawn} in each of env.streams. Nothing can be "
            "learned before that.",
            *("run.steps", "learner.n_step", "env.streams", "memory.sequence.length"),
        )
    if not isinstance(learner, schema.QLearning) or not memory.replays:
        if steps < learner.batch_size:
            raise settings.error("run.steps must be at least learner.batch_size.", "run.steps", "learner.batch_size")
        behind += 4 * learner.batch_size  # for those that wait until a batch is full
    elif steps // learner.train_every <= max(memory.warmup, ahead * env.streams - 1) // learner.train_every:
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
    """The lowest and highest return of a categorical head. Where rewards are normalised, they are in those units."""
    head = config.network.head
    assert isinstance(head, schema.Categorical)
    reach = (
        10.0
        if config.env.reward_clip or config.normalizes_rewards
        else round(1 / max(1 - highest(config.learner.gamma), 1e-3), 3)
    )
    return -reach if head.v_min == "auto" else head.v_min, reach if head.v_max == "auto" else head.v_max


def _explores(config: Config) -> bool:
    # A table's ties are broken at random, and its zeros are hopeful where rewards are costs.
    if config.network.noisy or config.network.is_table or config.policy.type not in ("greedy", "epsilon_greedy"):
        return True
    epsilon = getattr(config.policy, "epsilon", 0)
    return bool(epsilon.start or epsilon.end if isinstance(epsilon, Schedule) else epsilon)
