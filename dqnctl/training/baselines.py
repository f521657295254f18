"""Other ways of playing the episodes that an agent is evaluated on."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
import numpy as np

from dqnctl.agent import Agent
from dqnctl.config.schema import Config, Eval
from dqnctl.core.evaluation import EvalEpisode, Evaluation
from dqnctl.core.seeds import derive_seed, global_seed
from dqnctl.core.spaces import Rows, Spaces
from dqnctl.envs import EnvFactory
from dqnctl.envs.adapter import number, numbers_in, refusing_exit, takes
from dqnctl.envs.for_agents import Scaling, plain_env
from dqnctl.envs.managed import ManagedEnv
from dqnctl.envs.masks import KEY as MASK
from dqnctl.errors import InputError
from dqnctl.planning.plan import Plan
from dqnctl.training.evaluation import Decided, Floats, Player, new_episodes, play, rollout, streams_for

Rule = Callable[..., Any]
"""From an observation to an action, both as the env has them. If it has a parameter `info`, it gets that too."""


@dataclass(frozen=True)
class Task:
    """An env with its evaluation settings, in which different players meet the same episodes."""

    config: Config
    factory: EnvFactory
    agent: Agent | None = None  # whose env it is

    @classmethod
    def of_agent(cls, agent: Agent) -> "Task":
        return cls(agent.config, agent.factory(agent.config.eval_env), agent)

    @classmethod
    def of_plan(cls, plan: Plan) -> "Task":
        return cls(plan.config, plan.eval_factory)

    def play(self, player: Agent | Rule | None, count: int, seed: int) -> Evaluation:
        """Without a player, it plays at random."""
        if player is None:
            evaluation = play_randomly(self.factory, self.config.eval, count, seed)
            assert evaluation
            return evaluation
        if not isinstance(player, Agent):
            return self._play_rule(player, count, seed)
        if player is self.agent:
            return play(player, self.factory, count, seed)
        guest = self._moved_here(player)
        return play(guest, guest.factory(guest.config.env), count, seed)

    def _play_rule(self, rule: Rule, count: int, seed: int) -> Evaluation:
        """One episode after another, in a plain env, so that the rule sees and does all that the env allows."""
        episodes, spaces = new_episodes(count, seed), self.factory.spaces
        scaling = self.agent.scaling if self.agent else Scaling()
        with global_seed(derive_seed(seed, "evaluation")), refusing_exit(), self.factory.single() as inner:
            env = plain_env(inner, spaces, scaling)
            managed, act = ManagedEnv(env, spaces, lambda _: None), _checked(rule, env.action_space, spaces)
            for episode in episodes:
                _play_episode(act, managed, episode, self.config.eval.max_steps)
        return Evaluation(episodes)

    def _moved_here(self, agent: Agent) -> Agent:
        """It keeps its own wrappers and preprocessing, which its network depends on."""
        ours, theirs = self.config.eval_env, agent.config.env
        atari = {name: getattr(ours.atari, name) for name in ("sticky", "noop_max", "fire_reset")}
        changes = {name: getattr(ours, name) for name in ("id", "kwargs", "max_episode_steps", "workers")}
        env = theirs.model_copy(update=changes | {"atari": theirs.atari.model_copy(update=atari)})
        return replace(agent, config=agent.config.model_copy(update={"env": env, "eval": self.config.eval}))


def play_randomly(
    factory: EnvFactory,
    settings: Eval,
    count: int,
    seed: int,
    poll: Callable[[], None] = lambda: None,
    budget: float = math.inf,
) -> Evaluation | None:
    """Draws evenly among the legal actions. Gives nothing if that takes more steps than the budget."""

    def decide(rows: Rows, uniforms: Floats) -> tuple[list[int], None]:
        return np.where(rows["mask"], uniforms[:, 1:], -1).argmax(1).tolist(), None

    episodes, width = new_episodes(count, seed), streams_for(settings, count)
    with closing(rollout(Player(decide, True), lambda: factory.vector_env(width), episodes, seed, settings)) as events:
        for envs, event in events:
            poll()
            if isinstance(event, Decided) and envs.steps >= budget:
                return None
    return Evaluation(episodes)


def _play_episode(act: Rule, env: ManagedEnv, episode: EvalEpisode, max_steps: int) -> None:
    observation, _, terminated, truncated, info = env.reset(episode.seed)
    while not (terminated or truncated) and episode.length < max_steps:
        observation, reward, terminated, truncated, info = env.step(act(observation, info))
        episode.score += env.raw_rewards.take() if env.raw_rewards else float(reward)
        episode.length += 1
    episode.cut_short, episode.info = not (terminated or truncated), numbers_in(info)


def _checked(rule: Rule, space: gymnasium.Space[Any], spaces: Spaces) -> Rule:
    """Many envs take any action without complaint, and would score a mistake as if it were a choice."""
    name, wants_info = getattr(rule, "__name__", "The function"), takes(rule, "info", by_kwargs=False)
    indices = {action: index for index, action in enumerate(spaces.actions)}
    is_discrete, is_array = isinstance(space, gymnasium.spaces.Discrete), space.shape is not None

    def act(observation: Any, info: dict[str, Any]) -> Any:
        given = action = rule(observation, info=info) if wants_info else rule(observation)
        if is_discrete:
            index = indices.get(number(given))
            if index is not None and spaces.masked and not info[MASK][index]:
                raise InputError(f'{name} chose {given}, which info["{MASK}"] forbids. Give it a parameter `info`.')
            if index is not None:
                return spaces.actions[index]
        elif is_array and np.size(given) == math.prod(space.shape or ()) and np.asarray(given).dtype.kind in "biuf":
            action = np.asarray(given, space.dtype).reshape(space.shape or ())
        if is_discrete or not space.contains(action):
            raise InputError(f"{name} gave {given!r}, which is no action of the env's action_space, {space}.")
        return action

    return act
