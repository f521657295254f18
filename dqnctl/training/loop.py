"""The training loop. Evaluating, logging and stopping happen outside it, between its yields."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dqnctl.builder import Parts
from dqnctl.config.schema import Config
from dqnctl.core.noise import Draws, Noise
from dqnctl.core.schedule import multiples
from dqnctl.core.seeds import derive_seed
from dqnctl.core.tensors import State, nested
from dqnctl.envs.streams import Streams
from dqnctl.training.acceleration import Hot, accelerated


class Loop:
    def __init__(self, config: Config, parts: Parts, streams: Streams, memory_device: torch.device) -> None:
        self.config, self.parts, self.streams = config, parts, streams
        self.updates = 0
        seed, device = config.run.seed, parts.actor.device
        acting = [Noise(seed, "policy", config.env.streams * (len(streams.spaces.actions) + 1), device)]
        learning = [Noise(seed, "replay", config.learner.batch_size, memory_device, np.float64)]
        if size := parts.network.noise_size:
            acting.append(Noise(seed, "acting layers", size, device, normal=True))
            learning.append(Noise(seed, "learning layers", 2 * size, device, normal=True))
        self._acting, self._learning = Draws(*acting), Draws(*learning)
        self._memory_device = memory_device
        self.accelerate(compile=False)

    def accelerate(self, compile: bool) -> None:
        memory, learner, device = self.parts.memory, self.parts.learner, self.parts.actor.device
        fast = partial(accelerated, device=device, compile=compile)

        def update(uniforms: Tensor, *noise: Tensor, learn: Hot = learner.learn) -> None:
            batch, ticket = memory.sample(uniforms)
            memory.write_priorities(ticket, learn(batch, *noise))

        act = fast(self.parts.actor.act, *self._acting.example())
        uniforms, *noise = self._learning.example()
        if self._memory_device == device:
            self._update = fast(update, uniforms, *noise)
        else:  # a graph cannot reach into host memory
            example = memory.ring.gather(torch.zeros(len(uniforms), 1, dtype=torch.int64), torch.ones(len(uniforms), 1))
            self._update = partial(update, learn=fast(learner.learn, example, *noise))
        self._act = act

    def __iter__(self) -> Iterator[tuple[int, int]]:
        """Steps all streams once per yield, and gives the step count before and after."""
        parts, streams, warmup, learner = self.parts, self.streams, self.config.memory.warmup, self.config.learner
        every_stream = range(self.config.env.streams)
        streams.reset({stream: derive_seed(self.config.run.seed, "env", stream) for stream in every_stream})
        before = 0
        while True:
            now = streams.steps
            for schedule in parts.schedules.values():
                schedule.move_to(now)
            parts.actor.see(streams.rows)
            draws = self._acting.next()
            chosen = parts.actor.act_randomly(draws[0]) if now < warmup else self._act(*draws)
            streams.rows["action"] = actions = chosen.tolist()
            parts.memory.append(streams.rows, every_stream)
            # On a GPU these calls only queue the work, which then runs while the envs step.
            if len(parts.memory):
                for _ in range(multiples(learner.train_every, max(before, warmup), now) * learner.updates):
                    self.update()
            parts.learner.target.after_steps(before, now)
            parts.memory.sampler.after_steps(before, now)
            yield before, now
            before = now
            streams.step(actions)

    def update(self) -> None:
        self._update(*self._learning.next())
        self.updates += 1

    def state(self) -> State:
        return self.parts.state() | nested(acting=self._acting.state(), learning=self._learning.state())
