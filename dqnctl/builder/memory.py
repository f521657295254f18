"""Builds the memory."""

from dataclasses import replace

import torch

from dqnctl.builder.shared import Schedules
from dqnctl.config import schema
from dqnctl.config.schema import Config
from dqnctl.core.spaces import Spaces
from dqnctl.memory import samplers
from dqnctl.memory.latest import Latest
from dqnctl.memory.replay import Pace, Replay
from dqnctl.memory.returns import ReturnRing
from dqnctl.memory.ring import Ring
from dqnctl.memory.sequences import SequenceRing, Windows


def build_memory(config: Config, spaces: Spaces, schedules: Schedules, device: torch.device) -> Replay | Latest:
    memory, learner, ring = config.memory, config.learner, _ring(config, spaces, device)
    if isinstance(memory, schema.Latest):
        return Latest(ring, learner.batch_size, device)
    assert isinstance(learner, schema.QLearning)
    pace = Pace(learner.updates, learner.train_every, memory.warmup)
    return Replay(ring, _sampler(memory, ring.size, schedules, device), pace)


def _sampler(memory: schema.Memory, size: int, schedules: Schedules, device: torch.device) -> samplers.Sampler:
    beta = None
    if isinstance(memory, schema.Prioritized) and memory.importance_sampling:
        beta = schedules.add("beta", memory.beta, device)
    match memory:
        case schema.Proportional(alpha=alpha):
            return samplers.Proportional(size, device, alpha, beta)
        case schema.Rank(alpha=alpha, law=law, sort_every=every):
            return samplers.Rank(size, device, alpha if law == "power" else None, beta, every)
        case schema.GreedyReplay():
            return samplers.Greedy(size, device)
    return samplers.Uniform(size, device)


def windows_of(config: Config) -> Windows | None:
    if not (sequence := config.memory.sequence):
        return None
    windows = Windows(sequence.length, sequence.length - sequence.overlap, sequence.eta)
    if lstm := config.network.lstm:
        return replace(windows, burn_in=sequence.burn_in, lstm_units=lstm.units, stores_state=lstm.state == "stored")
    return windows


def _ring(config: Config, spaces: Spaces, device: torch.device) -> Ring:
    env, learner = config.env, config.learner
    layout = (spaces, config.memory.capacity, env.streams, env.frame_stack)
    if isinstance(learner, schema.Reinforce):
        return ReturnRing(*layout, learner.gamma, device, learner.weigh_by_time)
    if windows := windows_of(config):
        return SequenceRing(*layout, learner.n_step, learner.gamma, device, windows)
    return Ring(*layout, learner.n_step, learner.gamma, device)
