"""A trained agent, for use from Python."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from dqnctl.actor import Actor
from dqnctl.config.schema import Config, Env
from dqnctl.core.spaces import Input, Rows, Spaces, require_fit
from dqnctl.envs import EnvFactory, NormalizerStats, make_factory
from dqnctl.envs.for_agents import Scaling, plain_env, scaling_of
from dqnctl.envs.masks import KEY as MASK
from dqnctl.errors import InputError
from dqnctl.networks.network import Network
from dqnctl.policies.rules import Greedy


@dataclass(eq=False, repr=False)
class Agent:
    """Takes unstacked observations of `make_env()`. It scales them, and keeps the episode's history, itself."""

    config: Config
    spaces: Spaces
    network: Network
    step: int  # of training, when these weights were taken
    statistics: NormalizerStats  # of the normalising wrappers

    def __post_init__(self) -> None:
        spaces = replace(self.spaces, masked=True)  # a caller may pass a mask where the env has none
        self._actor = Actor(self.network, Greedy(), spaces, 1, self.config.env.frame_stack)
        self._episode_step = 0

    def __repr__(self) -> str:
        return f"<Agent for {self.config.env.id}, step {self.step:,}>"

    @cached_property
    def scaling(self) -> Scaling:
        """From the env's units to the network's. Only an agent that has any needs its env to find it."""
        if not (self.config.env.scale_observations or self.statistics):
            return Scaling()
        try:
            factory = self.factory(self.config.env)
        except InputError as error:
            raise InputError(f"This agent needs its env, to scale observations or rewards as it did. {error}") from None
        with closing(factory.single()) as env:
            return scaling_of(env, self.config.env.scale_observations)

    def make_env(self) -> gymnasium.Env[Any, Any]:
        """The env that the agent was trained on, unscaled and unclipped, with its mask in `info["action_mask"]`."""
        scaling = self.scaling  # first, since it may open an env of which there can be only one
        return plain_env(self.factory(self.config.env).single(), self.spaces, scaling)

    def factory(self, env: Env) -> EnvFactory:
        factory = make_factory(env.model_copy(update={"action_mask": self.spaces.masked}))
        if factory.spaces != self.spaces:
            raise InputError(f"{env.id} has other observations or actions than the agent was trained on.")
        return factory.frozen(self.statistics)

    def reset(self) -> None:
        """Begins a new episode."""
        self._episode_step = 0

    def q_values(self, observation: Any, reward: float = 0.0) -> NDArray[np.float32]:
        """One value for each action, in units of return, or a row of them for each of a batch. Changes nothing."""
        first = self.spaces.inputs[0]
        shape = _pick(first, observation).shape
        if shape == first.shape or shape[1:] != first.shape:
            self._actor.see(self._rows(observation, reward))
            return self._returns(self._actor.values()[0])
        if self._has_history:
            raise InputError("An agent with a frame stack or an LSTM takes one observation at a time, not a batch.")
        actor = Actor(self.network, Greedy(), self.spaces, shape[0], 1)
        actor.see(self._rows(observation, reward, shape[:1]))
        return self._returns(actor.values())

    def all_values(self) -> NDArray[np.float32] | None:
        """[states, A], if the observation is one discrete number and the agent keeps no history."""
        (part, *others), states = self.spaces.inputs, self.spaces.states
        if others or part.shape or not states or self._has_history:
            return None
        every_state = torch.arange(states, device=self._actor.device).view(-1, 1, 1) + part.ranges[0][0]
        with torch.no_grad():
            return self._returns(self.network.head(self.network([every_state])).squeeze(1))

    def act(self, observation: Any, reward: float = 0.0, mask: ArrayLike | None = None) -> Any:
        """The best legal action, as the env takes it. The observation and the reward beside it join the history."""
        rows = self._rows(observation, reward)
        rows["mask"] = self._legal(observation, mask)
        self._actor.see(rows)
        action = self._actor.act(torch.empty(1))  # the greedy rule reads no uniforms
        self._episode_step += 1
        return self.spaces.action(int(action))

    @property
    def _has_history(self) -> bool:
        return self.config.env.frame_stack > 1 or bool(self.network.lstm_units)

    def _returns(self, values: torch.Tensor) -> NDArray[np.float32]:
        return (values * self.scaling.reward_unit).cpu().numpy()

    def _legal(self, observation: Any, mask: ArrayLike | None) -> ArrayLike:
        if mask is None and not self.spaces.masked:
            return True
        if mask is None and not (isinstance(observation, Mapping) and MASK in observation):
            raise InputError(
                f'This agent was trained with action masks, and needs one. Pass mask=info["{MASK}"], which make_env() '
                "provides."
            )
        legal, count = np.ravel(observation[MASK] if mask is None else mask), len(self.spaces.actions)
        if len(legal) != count or not _is_finite(legal) or not legal.any():
            raise InputError(
                f'A mask has {count} entries and allows an action, as info["{MASK}"] does, unlike {legal}.'
            )
        return legal

    def _rows(self, observation: Any, reward: float, batch: tuple[int, ...] = ()) -> Rows:
        if not np.isfinite(reward):
            raise InputError(f"The reward must be a finite number, not {reward}.")
        rows, reward = np.zeros(batch or 1, self.spaces.row), reward / self.scaling.reward_unit
        rows["reward"] = np.clip(reward, -1, 1) if self.config.env.reward_clip else reward
        rows["episode_step"] = self._episode_step
        for name, part in zip(self.spaces.input_fields, self.spaces.inputs, strict=True):
            rows[name] = self.scaling.scale(_checked(part, _pick(part, observation), batch))
        return rows


def _pick(part: Input, observation: Any) -> NDArray[Any]:
    try:
        return np.asarray(part.pick(observation))
    except (LookupError, TypeError):
        name = "".join(f"[{key!r}]" for key in part.path)
        raise InputError(f"The observation has no {name}, which those of make_env() have.") from None


def _checked(part: Input, values: NDArray[Any], batch: tuple[int, ...]) -> NDArray[Any]:
    if values.shape != (*batch, *part.shape):
        raise InputError(f"Expected an observation of make_env(), shaped {(*batch, *part.shape)}, not {values.shape}.")
    if not _is_finite(values):
        raise InputError("The observation must hold finite numbers only, and no NaN.")
    if part.ranges:
        first, end = np.cumsum(part.ranges, 1).T.reshape(2, *part.shape)
        if ((values < first) | (values >= end)).any():
            raise InputError(f"The observation {values} lies outside the env's observation_space.")
    try:
        return values if np.dtype(part.dtype).kind == "f" else require_fit(values, np.dtype(part.dtype))
    except ValueError as error:
        raise InputError(f"The observation does not fit the env's observation_space: {error}") from None


def _is_finite(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "biu" or (values.dtype.kind == "f" and bool(np.isfinite(values).all()))
