"""Builds the policy."""

import math

import torch

from dqnctl.builder.shared import Schedules, custom_module
from dqnctl.config import schema
from dqnctl.config.schema import Config
from dqnctl.config.unused import fits_table
from dqnctl.core.seeds import derive_seed
from dqnctl.core.spaces import Spaces
from dqnctl.core.states import StateIndex
from dqnctl.policies import rules
from dqnctl.policies.counting import Counting, SimHash
from dqnctl.policies.custom import CustomPolicy
from dqnctl.policies.indices import RULES
from dqnctl.policies.persistent import Bootstrapped, EpsilonZGreedy


def build_policy(
    config: Config, spaces: Spaces, schedules: Schedules, device: torch.device, streams: range
) -> rules.Policy:
    greedy = rules.Greedy(random_ties=config.network.is_table)
    match config.policy:
        case schema.Greedy():
            return greedy
        case schema.EpsilonGreedy(epsilon=epsilon, max_repeat=max_repeat):
            rule = rules.EpsilonGreedy(schedules.add("epsilon", epsilon, device), greedy)
            return EpsilonZGreedy(rule, max_repeat, len(streams), device) if max_repeat > 1 else rule
        case schema.Bootstrapped():
            assert isinstance(config.network.head, schema.Ensemble)
            return Bootstrapped(config.network.head.members, len(streams), device)
        case schema.Apex() as apex:
            ladder = apex.epsilons(config.env.streams)
            return rules.EpsilonGreedy(torch.tensor([[ladder[stream]] for stream in streams], device=device), greedy)
        case schema.Softmax(temperature=temperature):
            return rules.Softmax(schedules.add("temperature", temperature, device))
        case schema.CustomPolicy(type=name, kwargs=kwargs):
            return CustomPolicy(custom_module(name, **kwargs).to(device))
        case schema.Counting() as policy:
            keys = _state_keys(config, policy, spaces, device)
            rewards = policy.reward_range if policy.counts_rewards(spaces.states) else None
            return Counting(RULES[policy.type], keys, (keys.count, len(spaces.actions)), len(streams), rewards, device)


def _state_keys(config: Config, policy: schema.Counting, spaces: Spaces, device: torch.device) -> StateIndex | SimHash:
    if fits_table(spaces.states, len(spaces.actions)):
        return StateIndex(spaces).to(device)
    size = config.env.frame_stack * sum(math.prod(part.shape) for part in spaces.inputs)
    return SimHash(size, policy.hash_bits, derive_seed(config.run.seed, "hash"), device)
