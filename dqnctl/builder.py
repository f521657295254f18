"""The one place where settings become objects."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dqnctl.actor import Actor
from dqnctl.config import schema
from dqnctl.config.kinds import Ramp
from dqnctl.config.schema import Config
from dqnctl.core.schedule import Schedule
from dqnctl.core.seeds import derive_seed
from dqnctl.core.spaces import Input, Spaces
from dqnctl.core.tensors import State, nested
from dqnctl.learners import losses, optimizers
from dqnctl.learners.flat import share_one_vector
from dqnctl.learners.q_learning import QLearning
from dqnctl.learners.target import Target
from dqnctl.memory import samplers
from dqnctl.memory.replay import Replay
from dqnctl.memory.ring import Ring
from dqnctl.networks import encoders, torsos
from dqnctl.networks.q_network import QNetwork
from dqnctl.policies import rules

CPU = torch.device("cpu")
MIN_STREAMS_FOR_BFLOAT16 = 8  # with fewer, casting the weights costs more than acting with them saves


@dataclass
class Parts:
    """An agent that can learn. The actor joins the network and the policy."""

    network: QNetwork
    memory: Replay
    actor: Actor
    learner: QLearning
    schedules: dict[str, Schedule]

    def state(self) -> State:
        return nested(
            network=self.network.state_dict(),
            memory=self.memory.state(),
            actor=self.actor.state(),
            learner=self.learner.state(),
        )


def build_agent(config: Config, spaces: Spaces, device: torch.device = CPU, memory_device: torch.device = CPU) -> Parts:
    schedules = _Schedules(device)
    dtype = torch.bfloat16 if config.run.precision == "bfloat16" else torch.float32
    acting_dtype = dtype if config.env.streams >= MIN_STREAMS_FOR_BFLOAT16 else torch.float32
    network = build_network(config, spaces).to(device)
    policy = _policy(config, schedules)
    return Parts(
        network=network,
        memory=_memory(config, spaces, memory_device),
        actor=Actor(network, policy, spaces, config.env.streams, config.env.frame_stack, acting_dtype),
        learner=_learner(config.learner, network, dtype, schedules),
        schedules=schedules,
    )


def build_network(config: Config, spaces: Spaces) -> QNetwork:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(config.run.seed, "weights"))
        return QNetwork([_encoder(config, part) for part in spaces.inputs], config.network.hidden, len(spaces.actions))


class _Schedules(dict[str, Schedule]):
    def __init__(self, device: torch.device) -> None:
        self._device = device

    def add(self, name: str, setting: float | Ramp[float]) -> Tensor:
        self[name] = Schedule(setting, self._device)
        return self[name].tensor


def _encoder(config: Config, part: Input) -> encoders.Encoder:
    frames, torso = config.env.frame_stack, config.network.torso
    match part.kind:
        case "values":
            return encoders.Values(part, frames)
        case "categories":
            return encoders.Categories(part, frames)
        case "image":
            height, width, channels = part.shape
            layers = torsos.CONVOLUTIONS[torso] if isinstance(torso, str) else torso
            return encoders.Pictures(*torsos.convolutions(layers, (frames * channels, height, width)))


def _memory(config: Config, spaces: Spaces, device: torch.device) -> Replay:
    env, learner = config.env, config.learner
    ring = Ring(spaces, config.memory.capacity, env.streams, env.frame_stack, learner.n_step, learner.gamma, device)
    return Replay(ring, samplers.Uniform(ring.size, device))


def _policy(config: Config, schedules: _Schedules) -> rules.Policy:
    match config.policy:
        case schema.Greedy():
            return rules.greedy
        case schema.EpsilonGreedy(epsilon=epsilon):
            return rules.EpsilonGreedy(schedules.add("epsilon", epsilon))
        case schema.Softmax(temperature=temperature):
            return rules.Softmax(schedules.add("temperature", temperature))


def _learner(config: schema.Learner, network: QNetwork, dtype: torch.dtype, schedules: _Schedules) -> QLearning:
    weights = share_one_vector(network)
    return QLearning(
        network=network,
        target=Target(network, weights, **config.target.model_dump(exclude={"type"})),
        optimizer=_optimizer(config, weights, schedules.add("lr", config.optimizer.lr)),
        loss={"huber": losses.huber, "mse": losses.squared}[config.loss],
        double=config.double,
        grad_clip=config.grad_clip,
        dtype=dtype,
    )


def _optimizer(config: schema.Learner, weights: Tensor, lr: Tensor) -> optimizers.Optimizer:
    match config.optimizer:
        case schema.Adam(beta1=beta1, beta2=beta2, eps=eps):
            return optimizers.Adam(weights, lr, beta1, beta2, eps)
        case schema.RMSProp(decay=decay, eps=eps):
            return optimizers.RMSProp(weights, lr, decay, eps)
        case schema.SGD():
            return optimizers.SGD(weights, lr)
