"""Builds the memory."""

from dataclasses import replace

import torch

from dqnctl.builder.shared import Schedules
from dqnctl.config import schema
from dqnctl.config.schema import Config
from dqnctl.core.spaces import Spaces
from dqnctl.memory import samplers
from dqnctl.memory.replay import Replay, UpdateSchedule
from dqnctl.memory.returns import EpisodeStorage
from dqnctl.memory.rollout import RolloutBuffer
from dqnctl.memory.sequences import SequenceStorage, Windows
from dqnctl.memory.storage import ReplayStorage


def build_memory(config: Config, spaces: Spaces, schedules: Schedules, device: torch.device) -> Replay | RolloutBuffer:
    memory, learner, storage = config.memory, config.learner, _storage(config, spaces, device)
    if isinstance(memory, schema.Latest):
        return RolloutBuffer(storage, learner.batch_size, device)
    assert isinstance(learner, schema.QLearning)
    pace = UpdateSchedule(learner.updates, learner.train_every, memory.warmup)
    return Replay(storage, _sampler(memory, storage.size, schedules, device), pace)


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


def _storage(config: Config, spaces: Spaces, device: torch.device) -> ReplayStorage:
    env, learner = config.env, config.learner
    layout = (spaces, config.memory.capacity, env.streams, env.frame_stack)
    if isinstance(learner, schema.Reinforce):
        return EpisodeStorage(*layout, learner.gamma, device, learner.weigh_by_time)
    if windows := windows_of(config):
        return SequenceStorage(*layout, learner.n_step, learner.gamma, device, windows)
    return ReplayStorage(*layout, learner.n_step, learner.gamma, device)
