"""A trained agent, for use from Python."""

from dataclasses import dataclass, replace
from typing import Any

import gymnasium
import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from dqnctl.actor import Actor
from dqnctl.config.schema import Config, Env
from dqnctl.core.spaces import Spaces
from dqnctl.envs import EnvFactory, NormalizerStats, make_factory
from dqnctl.errors import InputError
from dqnctl.networks.network import Network
from dqnctl.policies.rules import Greedy


@dataclass(eq=False, repr=False)
class Agent:
    """Takes single, unstacked observations of `make_env()`, and keeps the episode's history itself."""

    config: Config
    spaces: Spaces
    network: Network
    step: int  # of training, when these weights were taken
    statistics: NormalizerStats  # of the normalising wrappers

    def __post_init__(self) -> None:
        spaces = replace(self.spaces, masked=True)  # a caller may pass a mask where the env has none
        self._actor = Actor(self.network, Greedy(), spaces, 1, self.config.env.frame_stack)
        self._row = np.zeros(1, self.spaces.row)

    def __repr__(self) -> str:
        return f"<Agent for {self.config.env.id}, step {self.step:,}>"

    def make_env(self) -> gymnasium.Env[Any, Any]:
        """The env as the agent was trained on it, with unclipped rewards and its normalising wrappers frozen."""
        return self.factory(self.config.env).single()

    def factory(self, env: Env) -> EnvFactory:
        factory = make_factory(env.model_copy(update={"action_mask": self.spaces.masked}))
        if factory.spaces != self.spaces:
            raise InputError(f"{env.id} has other observations or actions than the agent was trained on.")
        return factory.frozen(self.statistics)

    def reset(self) -> None:
        """Begins a new episode."""
        self._row["episode_step"] = 0

    def q_values(self, observation: Any, reward: float = 0.0) -> NDArray[np.float32]:
        """One value for each action, in units of return. Changes nothing."""
        self._see(observation, reward)
        return self._actor.values()[0].cpu().numpy()

    def all_values(self) -> NDArray[np.float32] | None:
        """[states, A], if the observation is one discrete number and the agent keeps no history."""
        (part, *others), states = self.spaces.inputs, self.spaces.states
        if others or part.shape or not states or self.config.env.frame_stack > 1 or self.network.lstm_units:
            return None
        every_state = torch.arange(states, device=self._actor.device).view(-1, 1, 1) + part.ranges[0][0]
        with torch.no_grad():
            return self.network.head(self.network([every_state])).squeeze(1).cpu().numpy()

    def act(self, observation: Any, reward: float = 0.0, mask: ArrayLike | None = None) -> Any:
        """The best legal action, as the env takes it. The observation and the reward beside it join the history."""
        legal = np.ones(len(self.spaces.actions), bool) if mask is None else np.asarray(mask, bool)
        if legal.shape != (len(self.spaces.actions),) or not legal.any():
            raise InputError(f"A mask has {len(self.spaces.actions)} entries and allows an action, unlike {legal}.")
        self._row["mask"] = legal
        self._see(observation, reward)
        action = self._actor.act(torch.empty(1))  # the greedy rule reads no uniforms
        self._row["episode_step"] += 1
        return self.spaces.action(int(action))

    def _see(self, observation: Any, reward: float) -> None:
        self._row["reward"] = np.clip(reward, -1, 1) if self.config.env.reward_clip else reward
        for name, part in zip(self.spaces.input_fields, self.spaces.inputs, strict=True):
            values = np.asarray(part.pick(observation))
            if values.shape != part.shape:
                raise InputError(f"Expected one observation of make_env(), shaped {part.shape}, not {values.shape}.")
            self._row[name][0] = values
        self._actor.see(self._row)
