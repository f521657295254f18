"""Plays an evaluated episode again, and gives all that there is to show of each of its steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import torch

from dqnctl.actor import Actor
from dqnctl.agent import Agent
from dqnctl.core.evaluation import Playthrough
from dqnctl.core.tensors import Recall
from dqnctl.envs import Source
from dqnctl.envs.streams import Shot
from dqnctl.errors import RunError
from dqnctl.policies.rules import Greedy
from dqnctl.views.explain import Explainer, Insight

BATCH = 32  # steps that are explained at once


@dataclass
class Moment:
    step: int
    shot: Shot
    action: int | None  # None at the end
    insight: Insight | None = None


def moments(agent: Agent, source: Source, episode: Playthrough, explainer: Explainer | None) -> Iterator[Moment]:
    plain = _replayed(source, episode, observed=explainer is not None)
    return _explained(agent, plain, explainer) if explainer else plain


def _replayed(source: Source, episode: Playthrough, observed: bool) -> Iterator[Moment]:
    shots, score = source.film(episode.seed, episode.actions, observed), 0.0
    for step, (shot, action) in enumerate(zip(shots, chain(episode.actions, [None]), strict=False)):
        score = shot.score
        yield Moment(step, shot, action)
    if score != episode.score:
        raise RunError(
            f"The episode scored {episode.score}, but {score} when played again for the film. "
            "The env must draw all of its randomness from self.np_random."
        )


def _explained(agent: Agent, plain: Iterator[Moment], explainer: Explainer) -> Iterator[Moment]:
    actor = Actor(agent.network, Greedy(), agent.spaces, 1, agent.config.env.frame_stack)
    while batch := list(islice(plain, BATCH)):
        observations, recalls, actions = [], [], []
        for moment in batch:
            actor.see(moment.shot.rows)
            observation, recall = actor.inputs()
            observations.append([part.clone() for part in observation])
            recalls += [recall] if recall else []
            actions.append(int(actor.values().argmax()) if moment.action is None else moment.action)
            actor.follow(torch.tensor(actions[-1:], device=actor.device))
        stacked = [torch.cat(parts) for parts in zip(*observations, strict=True)]
        recall = Recall(*map(torch.cat, zip(*recalls, strict=True))) if recalls else None
        for moment, moment.insight in zip(batch, explainer(stacked, recall, actions), strict=True):
            yield moment
