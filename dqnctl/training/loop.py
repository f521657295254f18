"""The training loop. Evaluating, logging, saving and stopping happen outside it, between its yields."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from dqnctl.backends.acceleration import Traceable, accelerated
from dqnctl.builder import Parts
from dqnctl.config.schema import Config
from dqnctl.core.random_streams import RandomStream, RandomStreams
from dqnctl.core.seeds import derive_seed
from dqnctl.core.tensors import State, nested
from dqnctl.envs import NormalizerStats
from dqnctl.envs.vector import VectorEnv, seeded_reset_states
from dqnctl.training.acting import Acting


class Loop:
    def __init__(self, config: Config, parts: Parts, streams: VectorEnv, memory_device: torch.device) -> None:
        self.config, self.parts, self.envs = config, parts, streams
        self.before = self.now = self.updates = 0
        self.busy: Literal["envs", "agent"] | None = None  # the side that an exception would leave half done
        self._started = False
        seed, device = config.run.seed, parts.actor.device
        self._acting = Acting(parts.actor, parts.network.noise_size, seed, config.memory.warmup)
        learning = [RandomStream(seed, "replay", config.learner.batch_size, memory_device, np.float64)]
        if size := parts.network.noise_size:
            learning.append(RandomStream(seed, "learning layers", 2 * size, device, normal=True))
        self._learning = RandomStreams(*learning)
        self.memory_device = memory_device
        self.accelerate(compile=False)

    def accelerate(self, compile: bool) -> None:
        memory, learner, device = self.parts.memory, self.parts.learner, self.parts.actor.device

        def update(uniforms: Tensor, *noise: Tensor, learn: Traceable = learner.learn) -> None:
            batch, ticket = memory.sample(uniforms)
            memory.write_priorities(ticket, learn(batch, *noise))

        # The compiler cannot keep the fused LSTM, and takes longer over an unrolled one than that saves.
        learning = self._fast(
            self.parts.learns_hot, compile and not self.parts.network.lstm_units, then=learner.refresh
        )
        uniforms, *noise = self._learning.example()
        if self.memory_device == device:
            self._update = learning(update, uniforms, *noise)
        else:  # a graph cannot reach into host memory
            self._update = partial(update, learn=learning(learner.learn, memory.storage.example(len(uniforms)), *noise))
        self._accelerate_acting(compile)

    def start(self, statistics: NormalizerStats) -> None:
        self.reset_streams(statistics)
        self._step()
        self._started = True

    def go_on(self) -> None:
        """In place of `start`, once the parts, the streams and the counts have been restored."""
        self.parts.schedules.move_to(self.now)
        self.envs.send(self.envs.rows["action"].tolist())
        self._started = True

    def reset_streams(self, statistics: NormalizerStats) -> None:
        self.envs.reset(seeded_reset_states([*map(self.seed_for, range(self.config.env.streams))], statistics))

    def seed_for(self, stream: int) -> int:
        return derive_seed(self.config.run.seed, f"env at {self.now}" if self.now else "env", stream)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        """Steps all streams once per yield, and gives the step count before and after."""
        if not self._started:
            self.start([])
        while True:
            yield self.before, self.now
            self.busy = "envs"
            self.envs.receive()
            self.busy = "agent"
            self.before, self.now = self.now, self.envs.steps
            self._step()
            self.busy = None

    def update(self) -> None:
        self.parts.memory.prepare()
        self._update(*self._learning.next())
        self.updates += 1

    def state(self) -> State:
        return self.parts.state() | nested(acting=self._acting.draws.state(), learning=self._learning.state())

    def _fast(self, is_hot: bool, compile: bool, **options: Any) -> Traceable:
        device = self.parts.actor.device
        return partial(accelerated, device=device, compile=compile and is_hot, capture=is_hot, **options)

    def _accelerate_acting(self, compile: bool) -> None:
        self._acting.act = self._fast(self.parts.acts_hot, compile)(self.parts.actor.act, *self._acting.draws.example())

    def _step(self) -> None:
        """Acts on the newest rows, then keeps them and learns while the envs may already be stepping."""
        parts, before, now = self.parts, self.before, self.now
        parts.schedules.move_to(now)
        self._act_and_keep()
        for _ in range(parts.memory.updates_due(before, now)):
            self.update()
        parts.learner.target.after_steps(before, now)
        parts.memory.after_steps(before, now)

    def _act_and_keep(self) -> None:
        self._acting.step(self.envs, self.now)
        self.parts.memory.append(*self.envs.newest(), self.parts.actor.lstm_state)
