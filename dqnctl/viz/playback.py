"""Plays episodes in an env that draws, and gives all that there is to show of each of their steps."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import torch

from dqnctl.actor import Actor
from dqnctl.agent import Agent
from dqnctl.core.evaluation import EvalEpisode
from dqnctl.core.tensors import RecurrentInput
from dqnctl.envs import EnvFactory
from dqnctl.envs.vector import Rendering, VectorEnv
from dqnctl.policies.rules import Greedy
from dqnctl.training.evaluation import Decided, Stepped, agent_player, rollout
from dqnctl.viz.explain import Explainer, Insight

BATCH = 32  # steps that are explained at once


@dataclass
class VideoStep:
    step: int
    rendering: Rendering
    action: int | None  # None at the end
    insight: Insight | None = None


def video_steps(
    agent: Agent, factory: EnvFactory, episodes: list[EvalEpisode], seed: int, explainer: Explainer | None
) -> Generator[VideoStep, None, None]:
    """Fills in the episodes' outcomes. Nothing is played twice, so the env need not be able to repeat itself."""
    with closing(rollout(agent_player(agent, 1), factory.rendered_env, episodes, seed, agent.config.eval)) as events:
        plain = _rendered(events, episodes)
        yield from _explained(agent, plain, explainer) if explainer else plain


def _rendered(
    events: Iterator[tuple[VectorEnv, Decided | Stepped]], episodes: list[EvalEpisode]
) -> Iterator[VideoStep]:
    for envs, event in events:
        if isinstance(event, Decided):
            episodes[event.playing[0]].actions.append(event.actions[0])
            yield VideoStep(envs.lengths[0], envs.rendering(), event.actions[0])
        elif event.ended:
            yield VideoStep(envs.lengths[0], envs.rendering(), None)


def _explained(agent: Agent, plain: Iterator[VideoStep], explainer: Explainer) -> Iterator[VideoStep]:
    actor = Actor(agent.network, Greedy(), agent.spaces, 1, agent.config.env.frame_stack)
    while batch := list(islice(plain, BATCH)):
        observations, recurrents, actions = [], [], []
        for step in batch:
            actor.see(step.rendering.rows)
            observation, recurrent = actor.inputs()
            observations.append([part.clone() for part in observation])
            recurrents += [recurrent] if recurrent else []
            actions.append(int(actor.values().argmax()) if step.action is None else step.action)
            actor.follow(torch.tensor(actions[-1:], device=actor.device))
        stacked = [torch.cat(parts) for parts in zip(*observations, strict=True)]
        recurrent = RecurrentInput(*map(torch.cat, zip(*recurrents, strict=True))) if recurrents else None
        for step, step.insight in zip(batch, explainer(stacked, recurrent, actions), strict=True):
            yield step
