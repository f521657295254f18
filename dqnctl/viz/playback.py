"""Plays an evaluated episode again, and gives all that there is to show of each of its steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import torch

from dqnctl.actor import Actor
from dqnctl.agent import Agent
from dqnctl.core.evaluation import EvalEpisode
from dqnctl.core.tensors import RecurrentInput
from dqnctl.envs import EnvFactory
from dqnctl.envs.vector import Rendering
from dqnctl.errors import RunError
from dqnctl.policies.rules import Greedy
from dqnctl.viz.explain import Explainer, Insight

BATCH = 32  # steps that are explained at once


@dataclass
class VideoStep:
    step: int
    rendering: Rendering
    action: int | None  # None at the end
    insight: Insight | None = None


def video_steps(
    agent: Agent, factory: EnvFactory, episode: EvalEpisode, explainer: Explainer | None
) -> Iterator[VideoStep]:
    plain = _replayed(factory, episode, observed=explainer is not None)
    return _explained(agent, plain, explainer) if explainer else plain


def _replayed(factory: EnvFactory, episode: EvalEpisode, observed: bool) -> Iterator[VideoStep]:
    renderings, score = factory.video_frames(episode.seed, episode.actions, observed), 0.0
    for step, (rendering, action) in enumerate(zip(renderings, chain(episode.actions, [None]), strict=False)):
        score = rendering.score
        yield VideoStep(step, rendering, action)
    if score != episode.score:
        raise RunError(
            f"The episode scored {episode.score}, but {score} when played again for the video. "
            "The env must draw all of its randomness from self.np_random."
        )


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
