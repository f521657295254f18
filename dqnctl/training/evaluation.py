"""Plays whole episodes."""

from collections.abc import Callable
from contextlib import closing

import numpy as np
import torch

from dqnctl.actor import Actor
from dqnctl.agent import Agent
from dqnctl.backends.accelerated import Accelerated, Backend
from dqnctl.config.kinds import is_code
from dqnctl.core.evaluation import EvalEpisode, Evaluation
from dqnctl.core.seeds import derive_seed, global_seed
from dqnctl.envs import EnvFactory
from dqnctl.planning.plan import EVAL_STREAMS
from dqnctl.policies.rules import EpsilonGreedy, Greedy


def play(
    agent: Agent, factory: EnvFactory, count: int, seed: int, poll: Callable[[], None] = lambda: None
) -> Evaluation:
    """Plays episodes 0 to count - 1 to their ends, several at a time. `poll` runs at each step, and may raise."""
    settings = agent.config.eval
    width = min(count, EVAL_STREAMS if settings.streams == "auto" else settings.streams)
    policy = EpsilonGreedy(torch.tensor(settings.epsilon), Greedy())
    actor = Actor(agent.network, policy, agent.spaces, width, agent.config.env.frame_stack)
    episodes = [EvalEpisode(derive_seed(seed, "episode", index)) for index in range(count)]
    waiting, free = iter(episodes), list(range(width))
    playing: dict[int, tuple[EvalEpisode, np.random.Generator]] = {}
    uniforms = np.zeros((width, len(agent.spaces.actions) + 1), np.float32)
    can_trace = agent.network.head.hot and not is_code(agent.config.network.torso) and not agent.config.run.eager
    backends: list[Backend] = ["graph"] if can_trace and actor.device.type == "cpu" else []
    act = Accelerated(actor.act, [torch.from_numpy(uniforms)], backends, actor.device, actor.state)

    with global_seed(derive_seed(seed, "evaluation")), closing(factory.vector_env(width)) as streams:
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
            actions = act.call(torch.from_numpy(uniforms)).tolist()
            streams.step(actions, list(playing))
            infos, free = {episode.stream: episode.info for episode in streams.finished}, []
            streams.finished.clear()
            for stream, (episode, _) in list(playing.items()):
                episode.actions.append(actions[stream])
                episode.length += 1
                if streams.ended[stream] or episode.length >= settings.max_steps:
                    episode.score, episode.cut_short = streams.scores[stream], not streams.ended[stream]
                    episode.info = infos[stream] if stream in infos else streams.info(stream)
                    del playing[stream]
                    free.append(stream)
