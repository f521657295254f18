"""The one place where settings become objects."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from dqnctl.actor import Actor
from dqnctl.config import schema
from dqnctl.config.idle import fits_table
from dqnctl.config.kinds import Ramp
from dqnctl.config.schema import Config
from dqnctl.core import user_code
from dqnctl.core.rescaling import Rescaling
from dqnctl.core.schedule import Schedule
from dqnctl.core.seeds import derive_seed
from dqnctl.core.spaces import Input, Spaces
from dqnctl.core.states import StateIndex
from dqnctl.core.tensors import State, nested
from dqnctl.learners import losses, optimizers
from dqnctl.learners.bootstrapping import QLearning, Sarsa
from dqnctl.learners.flat import Follower, share_one_vector, trained
from dqnctl.learners.learner import Learner
from dqnctl.learners.munchausen import Munchausen
from dqnctl.learners.reinforce import Reinforce
from dqnctl.learners.target import HardTarget, SoftTarget, Target
from dqnctl.memory import samplers
from dqnctl.memory.latest import Latest
from dqnctl.memory.replay import Replay
from dqnctl.memory.returns import ReturnRing
from dqnctl.memory.ring import Ring
from dqnctl.memory.sequences import SequenceRing, Windows
from dqnctl.networks import encoders, heads
from dqnctl.networks.network import Network
from dqnctl.networks.own import OwnPictures, OwnTorso
from dqnctl.networks.q_network import QNetwork
from dqnctl.networks.table import Table
from dqnctl.networks.torsos import build_torso
from dqnctl.policies import rules
from dqnctl.policies.counting import Counting, SimHash
from dqnctl.policies.indices import RULES
from dqnctl.policies.own import OwnPolicy

CPU = torch.device("cpu")


@dataclass
class Parts:
    """An agent that can learn. The actor joins the network and the policy."""

    network: Network
    weights: Tensor  # all of the network's, as one vector
    memory: Replay | Latest
    actor: Actor
    learner: Learner
    schedules: dict[str, Schedule]
    own_loss: nn.Module | None
    # The user's modules run as they are written, unless they say that they are hot.
    acts_hot: bool
    learns_hot: bool

    def state(self) -> State:
        return nested(
            network=self.network.state_dict(),
            memory=self.memory.state(),
            actor=self.actor.state(),
            learner=self.learner.state(),
            loss=self.own_loss.state_dict() if self.own_loss else {},
        )

    def restored(self) -> None:
        """Call after copying into `state`."""
        self.memory.restored()
        self.learner.refresh()


def build_agent(
    config: Config,
    spaces: Spaces,
    device: torch.device = CPU,
    memory_device: torch.device = CPU,
    network: Network | None = None,
) -> Parts:
    """`network` is one from `build_network` to start with, in place of a new one."""
    schedules = _Schedules()
    dtype = _dtype(config)
    network = (network or build_network(config, spaces)).to(device)
    weights = share_one_vector(network)
    working = network.working_copy(dtype)
    policy = _policy(config, spaces, schedules, device)
    own_loss = _own_loss(config, device)
    torso_is_hot = _is_hot(config.network.torso)
    return Parts(
        own_loss=own_loss,
        acts_hot=torso_is_hot and _is_hot(config.policy.type),
        learns_hot=torso_is_hot and _is_hot(getattr(config.learner, "loss", "")),
        network=network,
        weights=weights,
        actor=Actor(working, policy, spaces, config.env.streams, config.env.frame_stack, dtype),
        learner=_learner(config, network, working, weights, own_loss, schedules),
        memory=_memory(config, spaces, schedules, memory_device),
        schedules=schedules,
    )


def build_network(config: Config, spaces: Spaces) -> Network:
    network = config.network
    if network.torso == "table":
        return Table(StateIndex(spaces), _head(config), len(spaces.actions))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(config.run.seed, "weights"))
        parts = [_encoder(config, part) for part in spaces.inputs]
        takes_all = ":" in network.torso and not spaces.has_image
        return QNetwork(
            parts,
            network.hidden,
            _head(config),
            len(spaces.actions),
            dueling=network.dueling,
            sigma=network.noisy.sigma if network.noisy else None,
            layer_norm=network.layer_norm,
            lstm_units=network.lstm.units if network.lstm else 0,
            action_reward=bool(network.lstm and network.lstm.action_reward),
            torso=_own_torso(config, (sum(part.width for part in parts),)) if takes_all else None,
        )


class _Schedules(dict[str, Schedule]):
    def add(self, name: str, setting: float | Ramp[float], device: torch.device) -> Tensor:
        self[name] = Schedule(setting, device)
        return self[name].tensor


def _encoder(config: Config, part: Input) -> encoders.Encoder:
    frames = config.env.frame_stack
    match part.kind:
        case "values":
            return encoders.Values(part, frames)
        case "categories":
            return encoders.Categories(part, frames)
        case "image":
            height, width, channels = part.shape
            shape = (frames * channels, height, width)
            if ":" in config.network.torso:
                return OwnPictures(_own_torso(config, shape))
            return encoders.Pictures(*build_torso(config.network.torso, shape, config.network.contrast))


def _dtype(config: Config) -> torch.dtype:
    return torch.bfloat16 if config.run.precision == "bfloat16" else torch.float32


def _own(name: str, /, *arguments: Any, **named: Any) -> nn.Module:
    return user_code.construct(user_code.import_class(name, nn.Module), *arguments, **named)


def _is_hot(name: object) -> bool:
    return ":" not in str(name) or getattr(user_code.import_class(str(name), nn.Module), "hot", False)


def _own_torso(config: Config, shape: tuple[int, ...]) -> OwnTorso:
    return OwnTorso(_own(str(config.network.torso), shape, **config.network.torso_kwargs), shape)


def _own_loss(config: Config, device: torch.device) -> nn.Module | None:
    learner = config.learner
    if isinstance(learner, schema.Bootstrapping) and ":" in learner.loss:
        return _own(learner.loss, **learner.loss_kwargs).to(device)
    return None


def _rescaling(config: Config) -> Rescaling:
    return Rescaling(config.learner.rescale.epsilon if config.learner.rescale else None)


def _head(config: Config) -> heads.Head:
    rescaling = _rescaling(config)
    match config.network.head:
        case schema.Scalar():
            return heads.Quantiles(1, rescaling)
        case schema.Quantile(quantiles=count):
            return heads.Quantiles(count, rescaling)
        case schema.Categorical(atoms=count, v_min=v_min, v_max=v_max):
            low, high = rescaling.squash(torch.tensor([v_min, v_max], device=CPU)).tolist()
            return heads.Categorical(rescaling.unsquash(torch.linspace(low, high, count)))


def _ring(config: Config, spaces: Spaces, device: torch.device) -> Ring:
    env, learner, sequence = config.env, config.learner, config.memory.sequence
    layout = (spaces, config.memory.capacity, env.streams, env.frame_stack)
    if isinstance(learner, schema.Reinforce):
        return ReturnRing(*layout, learner.gamma, device, learner.weigh_by_time)
    if not sequence:
        return Ring(*layout, learner.n_step, learner.gamma, device)
    windows = Windows(sequence.length, sequence.length - sequence.overlap, sequence.eta)
    if lstm := config.network.lstm:
        windows = replace(windows, burn_in=sequence.burn_in, lstm_units=lstm.units, stores_state=lstm.state == "stored")
    return SequenceRing(*layout, learner.n_step, learner.gamma, device, windows)


def _memory(config: Config, spaces: Spaces, schedules: _Schedules, device: torch.device) -> Replay | Latest:
    memory, ring = config.memory, _ring(config, spaces, device)
    beta = None
    if isinstance(memory, schema.Prioritized) and memory.importance_sampling:
        beta = schedules.add("beta", memory.beta, device)
    match memory:
        case schema.Latest():
            return Latest(ring, config.learner.batch_size, device)
        case schema.Uniform():
            return Replay(ring, samplers.Uniform(ring.size, device))
        case schema.Proportional(alpha=alpha):
            return Replay(ring, samplers.Proportional(ring.size, device, alpha, beta))
        case schema.Rank(alpha=alpha, law=law, sort_every=every):
            return Replay(ring, samplers.Rank(ring.size, device, alpha if law == "power" else None, beta, every))
        case schema.GreedyReplay():
            return Replay(ring, samplers.Greedy(ring.size, device))


def _policy(config: Config, spaces: Spaces, schedules: _Schedules, device: torch.device) -> rules.Policy:
    greedy = rules.Greedy(random_ties=config.network.torso == "table")
    match config.policy:
        case schema.Greedy():
            return greedy
        case schema.EpsilonGreedy(epsilon=epsilon):
            return rules.EpsilonGreedy(schedules.add("epsilon", epsilon, device), greedy)
        case schema.Apex() as apex:
            return rules.EpsilonGreedy(torch.tensor(apex.ladder(config.env.streams), device=device)[:, None], greedy)
        case schema.Softmax(temperature=temperature):
            return rules.Softmax(schedules.add("temperature", temperature, device))
        case schema.OwnPolicy(type=name, kwargs=kwargs):
            return OwnPolicy(_own(name, **kwargs).to(device))
        case schema.Counting() as policy:
            keys = _state_keys(config, policy, spaces, device)
            rewards = policy.reward_range if policy.counts_rewards(spaces.states) else None
            return Counting(
                RULES[policy.type], keys, (keys.count, len(spaces.actions)), config.env.streams, rewards, device
            )


def _state_keys(config: Config, policy: schema.Counting, spaces: Spaces, device: torch.device) -> StateIndex | SimHash:
    if fits_table(spaces.states, len(spaces.actions)):
        return StateIndex(spaces).to(device)
    size = config.env.frame_stack * sum(math.prod(part.shape) for part in spaces.inputs)
    return SimHash(size, policy.hash_bits, derive_seed(config.run.seed, "hash"), device)


def _learner(
    config: Config,
    network: Network,
    working: Network,
    weights: Tensor,
    own_loss: nn.Module | None,
    schedules: _Schedules,
) -> Learner:
    learner = config.learner
    shared: dict[str, Any] = {
        "network": working,
        "parameters": trained(working),
        "refresh": Follower(working.parameters(), network.parameters()),
        "head": network.head,
        "target": _target(config, network, working, weights),
        "optimizer": _optimizer(learner, weights, schedules.add("lr", learner.optimizer.lr, weights.device)),
        "grad_clip": learner.grad_clip,
        "dtype": _dtype(config),
    }
    match learner:
        case schema.QLearning(double=double, munchausen=given):
            munchausen = Munchausen(**given.model_dump()) if given else None
            return QLearning(
                **shared, loss=_loss(config, learner, network.head, own_loss), double=double, munchausen=munchausen
            )
        case schema.Sarsa():
            return Sarsa(**shared, loss=_loss(config, learner, network.head, own_loss))
        case schema.Reinforce(baseline=baseline, stop_change=stop_change):
            temperature = schedules["temperature"].tensor
            return Reinforce(**shared, temperature=temperature, uses_baseline=baseline, stop_change=stop_change)


def _target(config: Config, network: Network, working: Network, weights: Tensor) -> Target:
    match config.learner.target:
        case schema.NoTarget():
            return Target(working)
        case schema.HardTarget(every=every):
            return HardTarget(working, every)
        case schema.SoftTarget(tau=tau):  # whose small moves would be lost to rounding in bfloat16
            return SoftTarget(network, weights, tau)


def _loss(config: Config, learner: schema.Bootstrapping, head: heads.Head, own: nn.Module | None) -> losses.Loss:
    rescaling = _rescaling(config)
    if isinstance(head, heads.Categorical):
        return losses.CrossEntropy(head.returns, rescaling)
    if isinstance(config.network.head, schema.Quantile):
        return losses.QuantileRegression(rescaling)
    return losses.TemporalDifference(own or {"huber": losses.huber, "mse": losses.squared}[learner.loss], rescaling)


def _optimizer(config: schema.Learner, weights: Tensor, lr: Tensor) -> optimizers.Optimizer:
    match config.optimizer:
        case schema.Adam(beta1=beta1, beta2=beta2, eps=eps):
            return optimizers.Adam(weights, lr, beta1, beta2, eps)
        case schema.RMSProp(decay=decay, eps=eps):
            return optimizers.RMSProp(weights, lr, decay, eps)
        case schema.SGD():
            return optimizers.SGD(weights, lr)
