"""Plays whole episodes."""

import statistics
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from dqnctl.actor import Actor
from dqnctl.agent import Agent
from dqnctl.core.seeds import derive_seed, global_seed
from dqnctl.envs import Source
from dqnctl.policies.rules import EpsilonGreedy

MAX_STREAMS = 16


@dataclass
class Playthrough:
    """One episode: its seed and its action indices are enough to play it again."""

    seed: int
    actions: list[int] = field(default_factory=list)
    score: float = 0.0
    cut_short: bool = False


@dataclass(frozen=True)
class Evaluation:
    episodes: list[Playthrough] = field(repr=False)

    @property
    def returns(self) -> list[float]:
        return [episode.score for episode in self.episodes]

    @property
    def lengths(self) -> list[int]:
        return [len(episode.actions) for episode in self.episodes]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def std(self) -> float:
        return statistics.pstdev(self.returns)

    @property
    def cut_short(self) -> int:
        return sum(episode.cut_short for episode in self.episodes)

    def summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("returns", "lengths", "mean", "std", "cut_short")}

    def __str__(self) -> str:
        cut = f", {self.cut_short} cut short at eval.max_steps" if self.cut_short else ""
        spread = f"± {self.std:,.2f} over {len(self.episodes)} episodes" if self.episodes[1:] else "in one episode"
        return f"{self.mean:,.2f} {spread}{cut}"

    def __repr__(self) -> str:
        return f"<Evaluation: {self}>"


def play(agent: Agent, source: Source, count: int, seed: int, poll: Callable[[], None] = lambda: None) -> Evaluation:
    """Plays episodes 0 to count - 1 to their ends, several at a time. `poll` runs at each step, and may raise."""
    settings, width = agent.config.eval, min(count, MAX_STREAMS)
    policy = EpsilonGreedy(torch.tensor(settings.epsilon))
    actor = Actor(agent.network, policy, agent.spaces, width, agent.config.env.frame_stack)
    episodes = [Playthrough(derive_seed(seed, "episode", index)) for index in range(count)]
    waiting, free = iter(episodes), list(range(width))
    playing: dict[int, tuple[Playthrough, np.random.Generator]] = {}
    uniforms = np.zeros((width, len(agent.spaces.actions) + 1), np.float32)

    with global_seed(derive_seed(seed, "evaluation")), closing(source.streams(width)) as streams:
        while True:
            if starting := dict(zip(free, waiting, strict=False)):
                streams.reset({stream: episode.seed for stream, episode in starting.items()})
                for stream, episode in starting.items():
                    playing[stream] = episode, np.random.default_rng(derive_seed(episode.seed, "policy"))
            if not playing:
                return Evaluation(episodes)
            poll()
            if settings.epsilon:
                for stream, (_, generator) in playing.items():
                    generator.random(dtype=np.float32, out=uniforms[stream])
            actor.see(streams.rows)
            actions = actor.act(torch.from_numpy(uniforms).to(actor.device)).tolist()
            streams.step(actions, list(playing))
            free = []
            for stream, (episode, _) in list(playing.items()):
                episode.actions.append(actions[stream])
                if streams.ended[stream] or len(episode.actions) >= settings.max_steps:
                    episode.score, episode.cut_short = streams.scores[stream], not streams.ended[stream]
                    del playing[stream]
                    free.append(stream)
