"""A run's streams, when actors on a cluster play them."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray
import torch

from dqnctl.config.schema import Config
from dqnctl.core.seeds import derive_seed
from dqnctl.core.spaces import Rows, Spaces
from dqnctl.distributed.actor import CHUNK_STEPS, ActorSpec, ActorStep, Chunk, RemoteActor
from dqnctl.distributed.code_bundle import CodeBundle
from dqnctl.envs import pooled
from dqnctl.envs.vector import ResetState, VectorEnv
from dqnctl.errors import RunError
from dqnctl.networks.network import Network

CHUNKS_ORDERED = 2  # of each actor, so that it plays one while the other travels
MAX_LOSSES = 5  # of one actor, without a chunk in between
SECONDS_TO_WAIT, SECONDS_OF_SILENCE = 0.25, 60


@dataclass(eq=False)
class _Slot:
    streams: range
    actor: Any = None
    spawns: int = 0
    losses: int = 0


class ActorPool(VectorEnv):
    """Each `receive` gives the next step of one actor's streams, with the actions that it chose.

    An actor gets an order for another chunk only when one is taken, so none runs ahead of the learner.
    """

    replayable = False

    def __init__(
        self, config: Config, spaces: Spaces, network: Network, actors: int | None, warn: Callable[[str], None]
    ) -> None:
        count = config.env.streams
        super().__init__(spaces, count, config.env.reward_clip)
        self._config, self._network, self._warn, self._bundle = config, network, warn, CodeBundle.of(config.code)
        actors = min(count, actors or max(1, _cores() - 1))
        # Interleaved, so that each actor has rungs from all along Ape-X's ladder, however fast it is.
        self._slots = [_Slot(range(first, count, actors)) for first in range(actors)]
        self._orders: dict[Any, _Slot] = {}  # the oldest first
        self._actor_steps: deque[ActorStep] = deque()
        self._moved = range(0)
        self._weights: Any = None
        self._weights_round = -1
        self._heard_at = time.monotonic()
        self.lost: list[int] = []  # streams that have broken off, for the caller to empty
        self.lstm_states = torch.zeros(len(self._slots[0].streams), 2, network.lstm_units)  # of the newest rows

    @property
    def size(self) -> int:
        return len(self._slots)

    def newest(self) -> tuple[Rows, range]:
        return self.rows[: len(self._moved)], self._moved

    def receive(self) -> None:
        """Brings nothing if no chunk comes soon, so that the run can still be stopped."""
        if not self._actor_steps and not self._take_chunk():
            self._moved = range(0)
            return
        actor_step, streams = self._actor_steps.popleft(), self._moved
        self.rows[: len(streams)].view("uint8")[:] = actor_step.rows
        self.finished += [x._replace(step=self.steps + x.step, stream=streams[x.stream]) for x in actor_step.finished]
        self.steps += actor_step.steps
        if actor_step.keeping:
            self.lstm_states.numpy()[actor_step.keeping] = actor_step.lstm_states

    def close(self) -> None:
        for slot in self._slots:
            if slot.actor:
                ray.kill(slot.actor)

    def _reset(self, reset_states: Mapping[int, ResetState]) -> None:
        """The actors seed their streams themselves, and take over only the statistics."""
        for stream, reset_state in reset_states.items():
            self.statistics[stream] = reset_state.get("statistics", []) if isinstance(reset_state, dict) else []

    def _send(self, actions: Sequence[int], active: Sequence[int]) -> None:
        pass

    def _receive(self, active: Sequence[int]) -> None:
        pass

    def _take_chunk(self) -> bool:
        for slot in self._slots:
            if not slot.actor:
                self._spawn(slot)
        ready, _ = ray.wait(list(self._orders), timeout=SECONDS_TO_WAIT)
        if not ready:
            if time.monotonic() - self._heard_at > SECONDS_OF_SILENCE:
                self._heard_at = time.monotonic()
                self._warn("No actor has sent anything for a minute. `ray status` shows whether there are free cores.")
            return False
        slot = self._orders.pop(ready[0])
        try:
            chunk: Chunk | str = ray.get(ready[0])
        except ray.exceptions.RayError as error:
            self._discard(slot, error)
            return False
        if isinstance(chunk, str):
            raise RunError(f"An actor failed:\n{chunk}")
        self._order(slot)
        self._actor_steps, self._moved, self._heard_at = deque(chunk.actor_steps), slot.streams, time.monotonic()
        slot.losses = 0
        for stream, statistics in zip(slot.streams, chunk.statistics, strict=True):
            self.statistics[stream] = statistics
        return True

    def _spawn(self, slot: _Slot) -> None:
        seed = derive_seed(self._config.run.seed, f"actor {slot.streams.start} at {self.steps}", slot.spawns)
        spec = ActorSpec(self._config, self.spaces, self._bundle, slot.streams, seed, pooled(self.statistics))
        # On a cluster with too few cores, as after a node's loss, actors share them rather than leave streams idle.
        place = {"num_cpus": int(_cores() >= self.size), "scheduling_strategy": "SPREAD"}
        slot.actor = ray.remote(RemoteActor).options(**place).remote(spec)
        slot.spawns += 1
        for _ in range(CHUNKS_ORDERED):
            self._order(slot)

    def _discard(self, slot: _Slot, error: Exception) -> None:
        ray.kill(slot.actor)
        self._orders = {order: other for order, other in self._orders.items() if other is not slot}
        self.lost += slot.streams
        slot.actor, slot.losses = None, slot.losses + 1
        if slot.losses == MAX_LOSSES:
            raise RunError(f"Actor {slot.streams.start} died {MAX_LOSSES} times before it sent anything:\n{error}")
        self._warn(f"Actor {slot.streams.start} was lost at step {self.steps:,}. Another takes over its streams.")

    def _order(self, slot: _Slot) -> None:
        # One copy of the weights serves a chunk of each actor, and travels to each node once.
        if (now := self.steps // (CHUNK_STEPS * len(self.rows))) != self._weights_round:
            arrays = {name: tensor.cpu().numpy() for name, tensor in self._network.state_dict().items()}
            self._weights, self._weights_round = ray.put(arrays), now
        ahead = CHUNK_STEPS * len(self.rows) * sum(other is slot for other in self._orders.values())
        self._orders[slot.actor.collect.remote(self._weights, self.steps + ahead)] = slot


def _cores() -> int:
    return int(ray.cluster_resources().get("CPU", 0))
