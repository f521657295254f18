"""Answers the streams during training, here or on another machine."""

from dqnctl.actor import Actor
from dqnctl.backends.acceleration import Traceable
from dqnctl.core.random_streams import RandomStream, RandomStreams
from dqnctl.envs.vector import VectorEnv


class Acting:
    def __init__(self, actor: Actor, noise_size: int, seed: int, warmup: int) -> None:
        self._actor, self._warmup = actor, warmup
        layers = [RandomStream(seed, "acting layers", noise_size, actor.device, normal=True)] if noise_size else []
        self.draws = RandomStreams(RandomStream(seed, "policy", actor.uniforms_size, actor.device), *layers)
        self.act: Traceable = actor.act  # or a faster form of it

    def step(self, streams: VectorEnv, step: int) -> None:
        """Chooses the actions for the newest rows, notes them there, and sends them."""
        self._actor.see(streams.rows)
        act = self._actor.act_randomly if step < self._warmup else self.act
        streams.rows["action"] = actions = act(*self.draws.next()).tolist()
        streams.send(actions)
