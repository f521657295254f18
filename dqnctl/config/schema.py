"""Every setting, with its kind, default and meaning. docs/settings.md is generated from this file.

A default that is wrapped in `task`, `experiment` or `execution` says what the setting defines, and that it may change
during a run. Any other setting defines the experiment, and is fixed once the run has started.
"""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, JsonValue, StrictInt

from dqnctl.config.kinds import (
    Arguments,
    BatchSize,
    Bits,
    Called,
    Code,
    Convolutions,
    Count,
    Crop,
    Decay,
    Device,
    Duration,
    EnvId,
    Few,
    Names,
    Natural,
    NoneOrFew,
    NonNegative,
    NonPositive,
    Number,
    Off,
    Positive,
    Probability,
    Range,
    Rate,
    Schedule,
    Section,
    Several,
    Size,
    Switch,
    Text,
    Widths,
    WrapperName,
    is_code,
)
from dqnctl.config.scopes import execution, experiment, task


class Image(Section):
    size: Size | None = (84, 84)
    """Images are resized to this; null keeps their size."""
    gray: Switch = True
    """Turn colour into gray."""
    crop: Crop | None = None
    """Keep only `image[top:bottom, left:right]`, before resizing."""


class Wrapper(Section):
    type: WrapperName
    kwargs: Arguments = {}


def _named(entry: object) -> object:
    return {"type": entry} if isinstance(entry, str) else entry


Wrappers = Annotated[
    list[Annotated[Wrapper, BeforeValidator(_named)]],
    Field(max_length=100),
    Called("a list of names or of {type, kwargs}"),
]


class Custom(Section):
    """A part of the user's own."""

    type: Code = "file.py:Name"
    kwargs: Arguments = experiment({})
    """Passed to your class."""


class CustomEntry(Section):
    type: Code
    kwargs: Arguments = {}


CustomParts = Annotated[
    list[Annotated[CustomEntry, BeforeValidator(_named)]],
    Field(max_length=100),
    Called("a list of file.py:Name or of {type, kwargs}"),
]


class Atari(Section):
    sticky: Probability = task(0.25)
    """Probability per frame that the console repeats the previous action."""
    noop_max: Natural = task(0)
    """An episode opens with a random number of no-op frames, below this one."""
    fire_reset: Switch = task(False)
    """Press FIRE as an episode opens, in games that have it. With sticky actions it is held until it surely counts."""
    life_loss_terminal: Switch = False
    """Learning treats a lost life as an ending. The game goes on, and returns cover all of it."""
    full_action_space: Switch = task(False, fixed=True)
    """Offer all 18 actions instead of those that the game uses."""
    screen_height: Few | None = task(None, fixed=True)
    """The screen is resized to this height before `env.image` applies; null keeps the game's own, mostly 210."""
    reseed_every: Count = 20_000
    """A stream is seeded anew at its first ending after this many of its own steps. That stalls the run for a tenth
    of a second, and `load` has to replay all steps since."""


class Env(Section):
    id: EnvId = task()
    """A registered id; or a file (relative to the preset) or module, with an env class or a function that makes an env
    in it, or an id that it registers."""
    kwargs: Arguments = task({})
    """Passed to `gymnasium.make`. Atari games take `env.atari` instead."""
    wrappers: Wrappers = task([])
    """Gymnasium wrappers, the innermost first: classes of `gymnasium.wrappers`, or your own, named like an env."""
    streams: Few = 1
    """Copies of the env that step together."""
    workers: NoneOrFew = execution(0)
    """Processes that share the streams of a slow env; 0 steps them in this one."""
    restore: Literal["replay", "reset"] = execution("replay")
    """Whether `load` brings back the episodes in progress, from the env's `state_dict` or by replay, or begins
    new ones."""
    max_episode_steps: Count | None = task(None)
    """Truncate episodes after this many steps; null keeps the env's own limit."""
    action_repeat: Few = task(1)
    """Each step repeats its action this often and sums the rewards."""
    frame_stack: Few = 1
    """The network sees this many of the latest observations. Those before the episode are zeros."""
    action_bins: Several | None = task(None, fixed=True)
    """Cut each dimension of a Box action into this many evenly spaced values, both ends included."""
    action_mask: Switch = True
    """Obey the env's action mask, where it gives one."""
    reward_clip: Switch = False
    """Learn from rewards clipped to [-1, 1]. Reported returns are never clipped."""
    scale_observations: Switch = False
    """Map a Box of values from its bounds to [-1, 1]. It helps where they differ much in size."""
    image: Image | None = Image()
    """How images are prepared; null treats them as plain values."""
    feature_names: Names = execution([])
    """For videos and records: one for each observed value. By default they come from the env."""
    action_names: Names = execution([])
    """Likewise, one for each action."""
    atari: Atari = Atari()
    """Atari games only."""


class Noisy(Section):
    sigma: Positive = 0.5
    """The noise's initial scale, before it is divided by the root of a layer's inputs."""


class Scalar(Section):
    type: Literal["scalar"] = "scalar"


class Categorical(Section):
    type: Literal["categorical"] = "categorical"
    atoms: Several = 51
    """How many returns the distribution is made of."""
    v_min: Literal["auto"] | Number = "auto"
    """The lowest of them. With `learner.normalize_rewards` and both ends at `auto`, they follow the returns. Otherwise
    `auto` is -10 with clipped rewards, and -1 / (1 - gamma) without, at most 1000 in size."""
    v_max: Literal["auto"] | Number = "auto"
    """The highest. `auto` is the same with a plus."""


class HLGauss(Categorical):
    type: Literal["hl_gauss"] = "hl_gauss"  # type: ignore[assignment]


class Ensemble(Section):
    type: Literal["ensemble"] = "ensemble"
    members: Several = 20
    """How many sets of values are learned side by side."""
    prior: NonNegative = 1.0
    """The standard deviation of the fixed random function that is added to each member's outputs."""


class Quantile(Section):
    type: Literal["quantile"] = "quantile"
    quantiles: Several = 51
    """How many are learned."""


class CustomHead(Custom):
    kwargs: Arguments = {}
    """Passed to your class."""


class Lstm(Section):
    units: Few = 512
    """The size of its state."""
    state: Literal["stored", "zero"] = "stored"
    """What a replayed sequence starts from: the state that the actor had there (R2D2), or zeros (DRQN)."""
    action_reward: Switch = True
    """Also feed it the previous action and reward."""


class Network(Section):
    torso: Literal["auto", "mlp", "nature", "nips", "efficient", "impala", "board", "table"] | Convolutions | Code = (
        "auto"
    )
    """What images and boards pass through first. `nips` is the 2013 paper's; `mlp` only flattens. `auto` is `nature`
    for images, `board` for boards, and `mlp` otherwise. `table` replaces the whole network, where all observations are
    discrete."""
    torso_kwargs: Arguments = {}
    """Passed to a torso of your own."""
    flatten: Literal["auto"] | Switch = "auto"
    """Whether an array of values with two or three axes bypasses the convolutions, or reaches a torso of your own as a
    plain vector. `auto` keeps the shape of boards, and of nothing else."""
    normalize: Switch = False
    """Standardise each observed value inside the network, by statistics from the replay buffer."""
    contrast: Switch = False
    """Let the first convolution see only local contrast, and start all of them from He's weights. Small objects on a
    plain background are then learned several times sooner."""
    hidden: Widths = [128, 128]
    """The dense layers after the torso."""
    layer_norm: Switch = False
    """Normalise each hidden layer before its activation."""
    activation: Literal["relu", "leaky_relu", "elu", "gelu", "silu", "tanh"] = "relu"
    """Of the hidden layers and the convolutions."""
    dueling: Literal["none", "average", "max", "naive"] = "none"
    """Learn the state's value and the actions' advantages apart, each with its own last hidden layer."""
    noisy: Off | Noisy = False
    """Explore through learned noise in the dense layers. Evaluation switches it off."""
    head: Scalar | Categorical | HLGauss | Quantile | Ensemble | CustomHead = Scalar()
    """Learn each action's mean return, or its distribution."""
    lstm: Lstm | Off | None = None
    """A memory of the episode, before the last hidden layer. It needs `memory.sequence`."""

    @property
    def is_table(self) -> bool:
        return self.torso == "table"


class Sequence(Section):
    length: Few = 80
    """Steps that are learned from in each sequence."""
    burn_in: NoneOrFew = 40
    """Steps before those, which only bring the LSTM's state up to date."""
    overlap: NoneOrFew = 40
    """Learned steps that one sequence shares with the next."""
    eta: Probability = experiment(0.9)
    """A sequence's priority is this share of its largest error, and the rest of its mean error."""


class Memory(Section):
    type: str
    capacity: Count = 100_000
    """Observations kept, over all streams."""
    warmup: Natural = experiment(1000)
    """Steps of uniformly random play before learning begins."""
    sequence: Sequence | Off | None = None
    """Replay stretches of episodes instead of single transitions."""
    replays: ClassVar[bool] = True  # each transition may be learned from many times, long after it was played
    has_priorities: ClassVar[bool] = True
    bytes_per_row: ClassVar[int] = 28  # beside the row itself


class Uniform(Memory):
    type: Literal["uniform"] = "uniform"
    has_priorities: ClassVar[bool] = False
    bytes_per_row: ClassVar[int] = 16


class Prioritized(Memory):
    alpha: Probability = 0.6
    """Probabilities go with the error to the power of alpha, or with the rank to the power of -alpha."""
    importance_sampling: Switch = True
    """Weight the loss to undo the bias of drawing unevenly."""
    beta: Probability | Schedule[Probability] = experiment(Schedule[Probability](start=0.4, end=1.0, steps="100%"))
    """How much of that bias is undone."""


class Proportional(Prioritized):
    type: Literal["proportional"] = "proportional"


class Rank(Prioritized):
    type: Literal["rank"] = "rank"
    alpha: Probability = 0.7
    law: Literal["power", "linear"] = "power"
    """How probabilities fall with the rank."""
    sort_every: Count = experiment(1000)
    """Steps between sorts by error."""
    bytes_per_row: ClassVar[int] = 44


class GreedyReplay(Memory):
    type: Literal["greedy"] = "greedy"


class CustomSampler(Custom, Memory):
    pass


class Latest(Section):
    type: Literal["latest"] = "latest"
    capacity: Count = 100_000
    warmup: ClassVar[int] = 0
    sequence: ClassVar[None] = None
    replays: ClassVar[bool] = False
    has_priorities: ClassVar[bool] = False
    bytes_per_row: ClassVar[int] = 12


class Policy(Section):
    type: str
    is_stateless: ClassVar[bool] = True  # it keeps nothing that actors on other machines would have to share

    def epsilons(self, streams: int) -> list[float]:
        """Each stream's own epsilon, if they differ. The log then tells the exploring half from the greedy one."""
        return []


class Greedy(Policy):
    type: Literal["greedy"] = "greedy"


class EpsilonGreedy(Policy):
    type: Literal["epsilon_greedy"] = "epsilon_greedy"
    epsilon: Probability | Schedule[Probability] = experiment(Schedule[Probability](start=1.0, end=0.05, steps="20%"))
    """Probability of a uniformly random action."""
    max_repeat: Count = 1
    """Above 1, each random action goes on for at least k steps with a probability of 1 / k, up to this many. That is
    epsilon-z-greedy."""


class Bootstrapped(Policy):
    type: Literal["bootstrapped"] = "bootstrapped"


class Apex(Policy):
    type: Literal["apex"] = "apex"
    base: Rate = experiment(0.4)
    """Stream i of N keeps an epsilon of base ^ (1 + alpha i / (N - 1))."""
    alpha: NonNegative = experiment(7.0)
    """How steeply that ladder falls."""

    def epsilons(self, streams: int) -> list[float]:
        return [self.base ** (1 + self.alpha * stream / max(1, streams - 1)) for stream in range(streams)]


class Softmax(Policy):
    type: Literal["softmax"] = "softmax"
    temperature: Positive | Schedule[Positive] = experiment(1.0)
    """Actions are drawn in proportion to exp(value / temperature)."""


class Counting(Policy):
    is_stateless: ClassVar[bool] = False
    means: Literal["auto", "rewards", "values"] = "auto"
    """What stands for an action's worth: its mean reward, or the network's value, scaled to [0, 1] in each state.
    `auto` is `rewards` where the env has one state."""
    reward_range: Range = (0.0, 1.0)
    """The rewards that count as 0 and as 1."""
    hash_bits: Bits = 12
    """States that are not discrete are counted in 2 ^ hash_bits cells."""

    def counts_rewards(self, states: int | None) -> bool:
        return self.means == "rewards" or (self.means == "auto" and states == 1)


class Ucb1(Counting):
    type: Literal["ucb1"] = "ucb1"


class Ucb1Tuned(Counting):
    type: Literal["ucb1_tuned"] = "ucb1_tuned"


class UcbV(Counting):
    type: Literal["ucb_v"] = "ucb_v"


class KlUcb(Counting):
    type: Literal["kl_ucb"] = "kl_ucb"


class ThompsonBeta(Counting):
    type: Literal["thompson_beta"] = "thompson_beta"


class ThompsonGaussian(Counting):
    type: Literal["thompson_gaussian"] = "thompson_gaussian"


class CustomPolicy(Custom, Policy):
    is_stateless: ClassVar[bool] = False


BanditRule = Ucb1 | Ucb1Tuned | UcbV | KlUcb | ThompsonBeta | ThompsonGaussian


class HardTarget(Section):
    type: Literal["hard"] = "hard"
    every: Count = experiment(250)
    """Steps between copies of the network into the target."""


class SoftTarget(Section):
    type: Literal["soft"] = "soft"
    tau: Rate = experiment(0.01)
    """After each update the target moves this share of the way to the network."""


class NoTarget(Section):
    type: Literal["none"] = "none"


class Optimizer(Section):
    type: str
    lr: NonNegative | Schedule[NonNegative] = experiment(Schedule[NonNegative](start=3e-3, end=0.0, steps="100%"))
    """The learning rate."""
    weight_decay: NonNegative = experiment(0.0)
    """Each update shrinks the weights by this times the learning rate, as in AdamW. Biases and norms are exempt."""


class Adam(Optimizer):
    type: Literal["adam"] = "adam"
    beta1: Decay = experiment(0.9)
    """Decay of the mean gradient."""
    beta2: Decay = experiment(0.999)
    """Decay of the mean squared gradient."""
    eps: Positive = experiment(1e-8)
    """Added to the denominator: after the square root in Adam, under it in RMSProp."""


class Muon(Adam):
    type: Literal["muon"] = "muon"  # type: ignore[assignment]


class RMSProp(Optimizer):
    type: Literal["rmsprop"] = "rmsprop"
    decay: Decay = experiment(0.95)
    """Decay of both means. This is the Nature paper's centred RMSProp."""
    eps: Positive = experiment(1e-5)


class SGD(Optimizer):
    type: Literal["sgd"] = "sgd"


class Munchausen(Section):
    temperature: Positive = 0.03
    """Of the softmax policy."""
    alpha: Probability = 0.9
    """The weight of the log-policy in the reward."""
    clip: NonPositive = -1.0
    """The least that temperature x log-policy may be."""


class Rescale(Section):
    epsilon: NonNegative = 1e-3
    """The weight of the linear term."""


class Learner(Section):
    type: str
    """The learning rule."""
    gamma: Probability | Schedule[Probability] = experiment(0.99)
    """The discount per step."""
    batch_size: BatchSize = experiment(128)
    """Transitions, or sequences, per update."""
    optimizer: Adam | Muon | RMSProp | SGD = Adam()
    """How gradients become weight changes. `muon` is Adam with orthogonal steps for the hidden layers' matrices."""
    grad_clip: Positive | None = experiment(None)
    """Scale the gradient down to this norm."""
    terms: CustomParts = []
    """Loss terms of your own, which are added to the learning rule's."""
    transforms: CustomParts = []
    """Transforms of your own, which each batch passes through."""
    on_policy: ClassVar[bool] = True  # it learns about the policy that is acting now
    learns_values: ClassVar[bool] = True  # and not just preferences

    @property
    def values_are_returns(self) -> bool:
        """Whether its values stay within what the rewards allow."""
        return self.learns_values


class StandardRule(Section):
    type: Literal["standard"] = "standard"


class Bootstrapping(Learner):
    n_step: Few | Schedule[Few] = 1
    """Rewards summed before the target bootstraps. A schedule's values are rounded."""
    rescale: Off | Rescale = False
    """Learn values on a square-root scale, so that large rewards need no clipping."""
    normalize_rewards: Switch = False
    """Learn values in units that are fitted to the returns so far. All that is reported stays in the env's units."""
    loss: Literal["huber", "mse"] | Code = experiment("mse")
    """`mse` is half the squared error; `huber` is the same up to an error of 1, and linear beyond. That
    steadies learning from clipped rewards, and elsewhere makes it slow to notice rare, large errors."""
    loss_kwargs: Arguments = experiment({})
    """Passed to a loss of your own."""
    target: HardTarget | SoftTarget | NoTarget = HardTarget()
    """How the target network follows the network. With `none`, the network is its own target."""
    target_rule: StandardRule | Custom = StandardRule()
    """What a transition's return should be. `standard` is the rule of `learner.type`."""
    td_lambda: Probability = experiment(0.0)
    """Above 0, targets are lambda returns along each replayed sequence, as in Peng's Q(lambda)."""


class QLearning(Bootstrapping):
    type: Literal["q_learning"] = "q_learning"
    double: Switch = experiment(False)
    """Double Q-learning: the network picks the next action, and the target values it."""
    munchausen: Off | Munchausen = experiment(False)
    """Add the log-policy to the reward, and bootstrap from a softmax."""
    train_every: Count = experiment(8)
    """Steps between rounds of updates."""
    updates: Count = experiment(1)
    """Updates in a round."""
    on_policy: ClassVar[bool] = False

    @property
    def values_are_returns(self) -> bool:
        return not self.munchausen


class Sarsa(Bootstrapping):
    type: Literal["sarsa"] = "sarsa"


class Reinforce(Learner):
    type: Literal["reinforce"] = "reinforce"
    baseline: Switch = experiment(False)
    """Subtract a running mean of the returns."""
    weigh_by_time: Switch = experiment(True)
    """Weigh step t of an episode by gamma ^ t, as the gradient has it. Without, late steps learn faster."""
    stop_change: Positive | None = experiment(None)
    """Stop once 20 episodes in a row have each moved the actions' probabilities by less than this."""
    learns_values: ClassVar[bool] = False
    n_step: ClassVar[int] = 1
    rescale: ClassVar[None] = None
    normalize_rewards: ClassVar[bool] = False
    target: ClassVar[NoTarget] = NoTarget()


class Run(Section):
    steps: Count = experiment(100_000)
    """The budget."""
    seed: Natural = 0
    """Seeds the weights, the envs, exploration and replay."""
    time_limit: Duration | None = execution(None)
    """Stop training after this long. The final evaluation still runs."""
    stop_at_return: Number | None = experiment(None)
    """Stop once an evaluation's mean reaches this."""
    log_every: Count = execution(1000)
    """Steps between rows of `metrics.csv`."""
    tensorboard: Switch = execution(False)
    """Also log to `tensorboard/` in the run folder. It needs the extra of that name."""
    checkpoint_every: Literal["auto"] | Count | None = execution("auto")
    """Steps between checkpoints. `auto` is two minutes, or as much more as keeps their cost near 2% of the time. With
    null the run keeps weights only, and cannot be continued."""
    device: Device = execution("auto")
    """`auto` takes a CUDA GPU where there is one."""
    threads: Literal["auto"] | Few = execution("auto")
    """Torch's CPU threads. `auto` gives a small network one."""
    precision: Literal["auto", "float32", "bfloat16"] = execution("auto")
    """Of the torso and the hidden layers. `auto` is bfloat16 for convolutions over images, on hardware that has it."""
    compile: Literal["auto"] | Switch = execution("auto")
    """Compile acting and learning. `auto` does so on a CPU when the run is long enough to gain."""
    eager: Switch = execution(False)
    """Run plain PyTorch, with no graph and no compiler, so that a print or a breakpoint fires at every call."""
    callbacks: CustomParts = experiment([])
    """Callbacks of your own."""


class Eval(Section):
    every: Count | None = experiment(10_000)
    """Steps between evaluations; null evaluates only at the end."""
    episodes: Natural = experiment(10)
    """Episodes per evaluation; with 0, training never evaluates."""
    epsilon: Probability = task(0.0)
    """Probability of a random action during evaluation."""
    max_steps: Count = task(27_000)
    """An episode that lasts this long is cut short, and reported as such."""
    env_kwargs: Arguments = task({})
    """Laid over `env.kwargs`, to evaluate on a variant that training never sees."""
    streams: Literal["auto"] | Few = execution("auto")
    """Episodes that are played at once. `auto` is 16, or 1 for a run that has only ever had one copy of its env."""


class Span(Section):
    low: StrictInt | Number
    high: StrictInt | Number
    log: Switch = False


SearchSpace = Annotated[
    dict[str, Annotated[list[JsonValue], Field(min_length=1)] | Span],
    Called("dotted keys, each with a list of values or with {low, high, log}"),
]


class Tune(Section):
    sampler: Literal["grid", "random", "tpe", "cmaes", "pso"] = "tpe"
    """How the next trial is chosen."""
    pruner: Literal["none", "median", "successive_halving", "hyperband"] = "median"
    """How a trial is given up early, by its periodic evaluations."""
    objective: Text = "return"
    """What trials are scored by: `return`, or a number from the env's `info`, as in `info.cost`."""
    direction: Literal["maximize", "minimize"] = "maximize"
    """Which way is better."""
    space: SearchSpace = {}
    """What is searched. A range is of whole numbers if both its ends are written so."""


class Config(Section):
    description: Text = execution("")
    """One line for `dqnctl presets`."""
    env: Env
    """The task, and how the agent sees it."""
    network: Network = Network()
    """From observations to action values."""
    memory: Uniform | Proportional | Rank | GreedyReplay | Latest | CustomSampler = Uniform()
    """What is kept of experience, and how it is drawn."""
    policy: EpsilonGreedy | Greedy | Apex | Bootstrapped | Softmax | BanditRule | CustomPolicy = EpsilonGreedy()
    """How training explores."""
    learner: QLearning | Sarsa | Reinforce = QLearning()
    """From a batch to new weights."""
    run: Run = Run()
    """Budget, seed and hardware."""
    eval: Eval = Eval()
    """Evaluation, during training and by `dqnctl eval`."""
    tune: Tune = Tune()
    """Read by `dqnctl tune` alone."""

    @property
    def code(self) -> list[str]:
        """Each name of the user's own code."""
        return list(_code_in(self))

    @property
    def fixed_value_units(self) -> str | None:
        """The setting, if any, that fixes the units of values, and so leaves `learner.normalize_rewards` unused."""
        head = self.network.head
        causes = {
            "env.reward_clip": self.env.reward_clip,
            "learner.rescale": self.learner.rescale,
            "network.torso": self.network.is_table,
            "network.head.type": is_code(head.type),
            **{f"network.head.{end}": getattr(head, end, "auto") != "auto" for end in ("v_min", "v_max")},
        }
        return next((key for key, applies in causes.items() if applies), None)

    @property
    def normalizes_rewards(self) -> bool:
        return self.learner.normalize_rewards and not self.fixed_value_units

    @property
    def eval_env(self) -> Env:
        return self.env.model_copy(update={"kwargs": self.env.kwargs | self.eval.env_kwargs})


def _code_in(value: object) -> Iterator[str]:
    if isinstance(value, list):
        yield from (name for entry in value for name in _code_in(entry))
    elif isinstance(value, Section):
        for key, inner in value:
            yield from [inner] if key in ("id", "type", "torso", "loss") and is_code(inner) else _code_in(inner)
