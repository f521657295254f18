"""Answers the streams during training, here or on another machine."""

from dqnctl.actor import Actor
from dqnctl.core.noise import Draws, Noise
from dqnctl.envs.streams import Streams
from dqnctl.training.acceleration import Hot


class Acting:
    def __init__(self, actor: Actor, noise_size: int, seed: int, warmup: int) -> None:
        self._actor, self._warmup = actor, warmup
        layers = [Noise(seed, "acting layers", noise_size, actor.device, normal=True)] if noise_size else []
        self.draws = Draws(Noise(seed, "policy", actor.uniforms_size, actor.device), *layers)
        self.act: Hot = actor.act  # or a faster form of it

    def answer(self, streams: Streams, step: int) -> None:
        """Chooses the actions for the newest rows, notes them there, and sends them."""
        self._actor.see(streams.rows)
        act = self._actor.act_randomly if step < self._warmup else self.act
        streams.rows["action"] = actions = act(*self.draws.next()).tolist()
        streams.send(actions)
