"""One update: sample a batch, learn from it, and tell the buffer its errors."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dqnctl.backends.accelerated import Accelerated
from dqnctl.builder import Parts
from dqnctl.config.schema import Config
from dqnctl.core.random_streams import RandomStream, RandomStreams
from dqnctl.core.tensors import Batch, State
from dqnctl.training.collectors import Accelerate


class Updater:
    def __init__(self, config: Config, parts: Parts, memory_device: torch.device) -> None:
        self._parts, seed, size, device = parts, config.run.seed, config.learner.batch_size, parts.actor.device
        streams = [RandomStream(seed, "replay", size, memory_device, np.float64)]
        if noise_size := parts.network.noise_size:
            streams.append(RandomStream(seed, "learning layers", 2 * noise_size, device, normal=True))
        if parts.learner.transforms:
            uniforms = sum(transform.uniforms for transform in parts.learner.transforms)
            streams.append(RandomStream(seed, "transforms", size * max(1, uniforms), device))
        self._random, self._is_split = RandomStreams(*streams), memory_device != device
        self.accelerate(
            lambda function, examples, state: Accelerated(
                function, examples, [], device, state, then=parts.learner.refresh
            )
        )

    def accelerate(self, accelerate: Accelerate) -> None:
        uniforms, *noise = self._random.example()
        if self._is_split:  # a graph cannot reach into host memory
            batch = self._parts.memory.example(len(uniforms))
            self.fast = accelerate(self._learn, [batch, *noise], self._parts.learning_state)
        else:
            self.fast = accelerate(partial(self._whole, self._learn), [uniforms, *noise], self._parts.learning_state)

    def update(self) -> None:
        self._parts.memory.prepare()
        if self._is_split:
            self._whole(self.fast.call, *self._random.next())
        else:
            self.fast.call(*self._random.next())

    def state(self) -> State:
        return self._random.state()

    def _whole(self, learn: Callable[..., Tensor], uniforms: Tensor, *noise: Tensor) -> None:
        batch, starts = self._parts.memory.sample(uniforms)
        self._parts.memory.update(starts, learn(batch, *noise))

    def _learn(self, batch: Batch, *random: Tensor) -> Tensor:
        learner = self._parts.learner
        if learner.transforms:
            batch, random = learner.transformed(batch, random[-1]), random[:-1]
        return learner.learn(batch, *random)
