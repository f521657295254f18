"""Builds the buffer."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from dqnctl.builder.shared import Schedules, custom_part, set_up
from dqnctl.config import schema
from dqnctl.config.kinds import Schedule, highest
from dqnctl.config.schema import Config
from dqnctl.core.component import Sizes
from dqnctl.core.returns import n_step_returns
from dqnctl.core.schedule import ScheduledValue
from dqnctl.core.spaces import Spaces
from dqnctl.memory import prioritized
from dqnctl.memory.buffer import Buffer
from dqnctl.memory.episodes import EpisodeBuffer
from dqnctl.memory.replay import ReplayBuffer, UpdateSchedule
from dqnctl.memory.rollout import RolloutBuffer
from dqnctl.memory.samplers import Sampler, Uniform
from dqnctl.memory.sequences import SequenceLayout, SequenceStorage
from dqnctl.memory.storage import ReplayStorage
from dqnctl.memory.valid_indices import ValidIndices


def build_memory(
    config: Config, spaces: Spaces, sizes: Sizes, gamma: ScheduledValue, schedules: Schedules, device: torch.device
) -> Buffer:
    memory, learner, storage = config.memory, config.learner, _storage(config, spaces, device)
    if isinstance(learner, schema.Reinforce):
        return EpisodeBuffer(storage, gamma, learner.batch_size, config.env.frame_stack, learner.weigh_by_time)
    n = schedules.add("n_step", learner.n_step, device) if isinstance(learner.n_step, Schedule) else None
    returns_of = partial(n_step_returns, gamma=gamma.tensor, n=n)
    if isinstance(memory, schema.Latest):
        return RolloutBuffer(storage, returns_of, learner.batch_size, device)
    assert isinstance(learner, schema.QLearning)
    beta = None
    if isinstance(memory, schema.Prioritized) and memory.importance_sampling:
        beta = schedules.add("beta", memory.beta, device)
    sampler = _sampler(memory, beta)
    sampler.valid = ValidIndices(storage.size, device)
    schedule = UpdateSchedule(learner.updates, learner.train_every, memory.warmup)
    return ReplayBuffer(storage, returns_of, set_up(sampler, sizes, device), schedule)


def _sampler(memory: schema.Memory, beta: Tensor | None) -> Sampler:
    match memory:
        case schema.Proportional(alpha=alpha):
            return prioritized.Proportional(alpha, beta)
        case schema.Rank(alpha=alpha, law=law, sort_every=every):
            return prioritized.Rank(alpha if law == "power" else None, beta, every)
        case schema.GreedyReplay():
            return prioritized.Greedy()
        case schema.CustomSampler():
            return custom_part(memory, Sampler)
    return Uniform()


def sequence_layout(config: Config) -> SequenceLayout | None:
    if not (sequence := config.memory.sequence):
        return None
    layout = SequenceLayout(sequence.length, sequence.length - sequence.overlap, sequence.eta)
    if lstm := config.network.lstm:
        return replace(layout, burn_in=sequence.burn_in, lstm_units=lstm.units, stores_state=lstm.state == "stored")
    return layout


def _storage(config: Config, spaces: Spaces, device: torch.device) -> ReplayStorage:
    env = config.env
    shape = (spaces, config.memory.capacity, env.streams, env.frame_stack, highest(config.learner.n_step), device)
    return SequenceStorage(*shape, layout) if (layout := sequence_layout(config)) else ReplayStorage(*shape)
