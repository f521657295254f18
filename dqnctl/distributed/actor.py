"""An actor on another machine: some of a run's streams, and a copy of its network."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from dqnctl.backends.torch_settings import has_bfloat16
from dqnctl.builder import build_actor, build_network
from dqnctl.builder.memory import sequence_layout
from dqnctl.builder.shared import CPU, Schedules
from dqnctl.config.schema import Config
from dqnctl.core import machine, user_code
from dqnctl.core.seeds import derive_seed, seed_globally
from dqnctl.core.spaces import Spaces
from dqnctl.distributed.code_bundle import CodeBundle
from dqnctl.envs import NormalizerStats, make_factory
from dqnctl.envs.vector import Episode
from dqnctl.errors import RunError
from dqnctl.training.collectors import EnvCollector

CHUNK_STEPS = 50  # of each stream


class ActorSpec(NamedTuple):
    config: Config
    spaces: Spaces
    bundle: CodeBundle
    streams: range
    seed: int
    statistics: NormalizerStats


class ActorStep(NamedTuple):
    """One step of an actor's streams."""

    rows: NDArray[np.uint8]  # Ray hands plain arrays over without copying them
    steps: int
    finished: list[Episode]  # with the step counted from this one's first, and the stream among the actor's
    keeping: list[int]  # the streams whose LSTM state a sequence will start from
    lstm_states: NDArray[np.float32] | None


class Chunk(NamedTuple):
    actor_steps: list[ActorStep]
    statistics: list[NormalizerStats]


class RemoteActor:
    def __init__(self, spec: ActorSpec) -> None:
        self._spec, self._has_acted = spec, False

    def collect(self, weights: dict[str, NDArray[Any]], step: int) -> Chunk | str:
        """Plays on from about this step of the run. Text is an error, which a restart would not mend."""
        try:
            if not self._has_acted:  # not in `__init__`, where an error would look like a death
                self._open()
            self._network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
            streams = self._spec.config.env.streams
            return Chunk([self._step(step + time * streams) for time in range(CHUNK_STEPS)], self._collector.statistics)
        except Exception as error:
            return user_code.explained(error)

    def _open(self) -> None:
        config, spaces, bundle, streams, seed, statistics = self._spec
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        machine.keep_to_cores(1)
        torch.set_num_threads(1)
        seed_globally(derive_seed(seed, "training"))
        self._scratch = TemporaryDirectory(prefix="dqnctl-")
        bundle.unpack(Path(self._scratch.name))
        factory = make_factory(config.env.model_copy(update={"workers": 0}))
        if factory.spaces != spaces:
            raise RunError(f"{config.env.id} has other observations or actions there.")
        dtype = torch.bfloat16 if config.run.precision == "bfloat16" and has_bfloat16(CPU) else torch.float32
        self._network, self._schedules = build_network(config, spaces).working_copy(dtype), Schedules()
        actor = build_actor(config, spaces, self._network, dtype, self._schedules, streams)
        self._layout, envs = sequence_layout(config), factory.vector_env(len(streams))
        self._collector = EnvCollector(envs, actor, self._network.noise_size, seed, config.memory.warmup)
        self._collector.start(0, statistics)

    def _step(self, step: int) -> ActorStep:
        collector, before = self._collector, self._collector.steps
        if self._has_acted:
            collector.wait()
        self._has_acted = True
        self._schedules.move_to(step)
        rows, _, lstm_states, _ = collector.collect(step)
        finished = [episode._replace(step=episode.step - before) for episode in collector.finished]
        collector.finished.clear()
        keeping, states = [], None
        if self._layout and self._layout.stores_state and lstm_states is not None:
            keeping = self._layout.starts(rows["episode_step"])[0].tolist()
            states = lstm_states.numpy()[keeping]
        return ActorStep(rows.view(np.uint8).copy(), collector.steps - before, finished, keeping, states)
