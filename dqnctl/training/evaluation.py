"""Plays whole episodes, several at a time."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from dqnctl.actor import Actor
from dqnctl.agent import Agent
from dqnctl.backends.accelerated import Accelerated, Backend
from dqnctl.config.kinds import is_code
from dqnctl.config.schema import Eval
from dqnctl.core.evaluation import EvalEpisode, Evaluation
from dqnctl.core.seeds import derive_seed, global_seed
from dqnctl.core.spaces import Rows
from dqnctl.envs import EnvFactory
from dqnctl.envs.vector import VectorEnv
from dqnctl.planning.plan import EVAL_STREAMS
from dqnctl.policies.rules import EpsilonGreedy, Greedy

Floats = NDArray[np.float32]


class Player(NamedTuple):
    # From the streams' rows and uniforms [S, 1 + A] to their actions, and the values [S, A] behind those.
    decide: Callable[[Rows, Floats], tuple[list[int], torch.Tensor | None]]
    is_random: bool  # whether it reads the uniforms


class Decided(NamedTuple):
    """The envs' rows are those that the actions answer."""

    playing: dict[int, int]  # each stream's episode
    actions: list[int]
    values: torch.Tensor | None


class Stepped(NamedTuple):
    """The envs' rows are those that the actions led to."""

    ended: list[int]  # the streams whose episodes are over, or are cut short here


def play(
    agent: Agent, factory: EnvFactory, count: int, seed: int, poll: Callable[[], None] = lambda: None
) -> Evaluation:
    """Plays episodes 0 to count - 1 to their ends. `poll` runs at each step, and may raise."""
    episodes, width = new_episodes(count, seed), streams_for(agent.config.eval, count)
    player = agent_player(agent, width)
    with closing(rollout(player, lambda: factory.vector_env(width), episodes, seed, agent.config.eval)) as events:
        for _, event in events:
            if isinstance(event, Decided):
                poll()
                for stream, index in event.playing.items():
                    episodes[index].actions.append(event.actions[stream])
    return Evaluation(episodes)


def new_episodes(count: int, seed: int) -> list[EvalEpisode]:
    return [EvalEpisode(derive_seed(seed, "episode", index)) for index in range(count)]


def streams_for(settings: Eval, count: int) -> int:
    return min(count, EVAL_STREAMS if settings.streams == "auto" else settings.streams)


def agent_player(agent: Agent, width: int) -> Player:
    epsilon = agent.config.eval.epsilon
    policy = EpsilonGreedy(torch.tensor(epsilon), Greedy())
    actor = Actor(agent.network, policy, agent.spaces, width, agent.config.env.frame_stack)
    can_trace = agent.network.head.hot and not is_code(agent.config.network.torso) and not agent.config.run.eager
    backends: list[Backend] = ["graph"] if can_trace and actor.device.type == "cpu" else []
    example = torch.zeros(width, len(agent.spaces.actions) + 1)
    accelerated = Accelerated(actor.decide, [example], backends, actor.device, actor.state)

    def decide(rows: Rows, uniforms: Floats) -> tuple[list[int], torch.Tensor]:
        actor.see(rows)
        actions, values = accelerated.call(torch.from_numpy(uniforms))
        return actions.tolist(), values

    return Player(decide, is_random=epsilon > 0)


def rollout(
    player: Player, open_envs: Callable[[], VectorEnv], episodes: list[EvalEpisode], seed: int, settings: Eval
) -> Generator[tuple[VectorEnv, Decided | Stepped], None, None]:
    """Plays the episodes and fills in their outcomes. It yields before and after each step of the envs."""
    with global_seed(derive_seed(seed, "evaluation")), closing(open_envs()) as envs:
        waiting, free = iter(range(len(episodes))), list(range(len(envs.rows)))
        playing, generators = dict[int, int](), dict[int, np.random.Generator]()
        uniforms = np.zeros((len(free), len(envs.spaces.actions) + 1), np.float32)
        while True:
            if starting := dict(zip(free, waiting, strict=False)):
                seeds = {stream: episodes[index].seed for stream, index in starting.items()}
                envs.reset(seeds)
                playing |= starting
                if player.is_random:
                    generators |= {s: np.random.default_rng(derive_seed(x, "policy")) for s, x in seeds.items()}
            if not playing:
                return
            for stream in playing if player.is_random else ():
                generators[stream].random(dtype=np.float32, out=uniforms[stream])
            actions, values = player.decide(envs.rows, uniforms)
            yield envs, Decided(playing, actions, values)
            envs.step(actions, list(playing))
            over = envs.ended | (envs.rows["episode_step"] >= settings.max_steps)
            free = [stream for stream in over.nonzero()[0].tolist() if stream in playing]
            if free:
                _note_outcomes(envs, {stream: episodes[playing.pop(stream)] for stream in free})
            yield envs, Stepped(free)


def _note_outcomes(envs: VectorEnv, episodes: dict[int, EvalEpisode]) -> None:
    scores, lengths, infos = envs.scores, envs.lengths, {episode.stream: episode.info for episode in envs.finished}
    envs.finished.clear()
    for stream, episode in episodes.items():
        episode.score, episode.length, episode.cut_short = scores[stream], lengths[stream], not envs.ended[stream]
        episode.info = infos[stream] if stream in infos else envs.info(stream)
