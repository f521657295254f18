"""The actors that play a run's streams on a cluster."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray

from dqnctl.config.schema import Config
from dqnctl.core.seeds import derive_seed
from dqnctl.core.spaces import Spaces
from dqnctl.distributed.actor import CHUNK_STEPS, ActorSpec, ActorStep, Chunk, RemoteActor
from dqnctl.distributed.code_bundle import CodeBundle
from dqnctl.envs import NormalizerStats, pooled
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


class ActorPool:
    """An actor gets an order for another chunk only when one is taken, so none runs ahead of the learner."""

    def __init__(
        self, config: Config, spaces: Spaces, network: Network, actors: int | None, warn: Callable[[str], None]
    ) -> None:
        self._config, self._spaces, self._network, self._warn = config, spaces, network, warn
        self._bundle, count = CodeBundle.of(config.code), config.env.streams
        actors = min(count, actors or max(1, _cores() - 1))
        # Interleaved, so that each actor has rungs from all along Ape-X's ladder, however fast it is.
        self._slots = [_Slot(range(first, count, actors)) for first in range(actors)]
        self._orders: dict[Any, _Slot] = {}  # the oldest first
        self._weights: Any = None
        self._weights_round, self._step = -1, 0
        self._heard_at = time.monotonic()
        self.statistics: list[NormalizerStats] = [[] for _ in range(count)]
        self.lost: list[int] = []  # streams whose actor has died, for the caller to empty

    @property
    def size(self) -> int:
        return len(self._slots)

    def close(self) -> None:
        for slot in self._slots:
            if slot.actor:
                ray.kill(slot.actor)

    def take_chunk(self, step: int) -> tuple[range, list[ActorStep]] | None:
        """One actor's streams and steps. Gives nothing if no chunk comes soon, so that the run can still be stopped."""
        self._step = step
        for slot in self._slots:
            if not slot.actor:
                self._spawn(slot)
        # Asked for one, Ray gives any that is ready, and a slow learner might never come to a dead actor's order.
        orders = list(self._orders)
        ready = ray.wait(orders, num_returns=len(orders), timeout=0)[0] or ray.wait(orders, timeout=SECONDS_TO_WAIT)[0]
        if not ready:
            if time.monotonic() - self._heard_at > SECONDS_OF_SILENCE:
                self._heard_at = time.monotonic()
                self._warn("No actor has sent anything for a minute. `ray status` shows whether there are free cores.")
            return None
        slot = self._orders.pop(ready[0])
        try:
            chunk: Chunk | str = ray.get(ready[0])
        except ray.exceptions.RayError as error:
            self._discard(slot, error)
            return None
        if isinstance(chunk, str):
            raise RunError(f"An actor failed:\n{chunk}")
        self._order(slot)
        self._heard_at, slot.losses = time.monotonic(), 0
        for stream, statistics in zip(slot.streams, chunk.statistics, strict=True):
            self.statistics[stream] = statistics
        return slot.streams, chunk.actor_steps

    def _spawn(self, slot: _Slot) -> None:
        seed = derive_seed(self._config.run.seed, f"actor {slot.streams.start} at {self._step}", slot.spawns)
        spec = ActorSpec(self._config, self._spaces, self._bundle, slot.streams, seed, pooled(self.statistics))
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
        self._warn(f"Actor {slot.streams.start} was lost at step {self._step:,}. Another takes over its streams.")

    def _order(self, slot: _Slot) -> None:
        # One copy of the weights serves a chunk of each actor, and travels to each node once.
        if (now := self._step // (CHUNK_STEPS * len(self.statistics))) != self._weights_round:
            arrays = {name: tensor.cpu().numpy() for name, tensor in self._network.state_dict().items()}
            self._weights, self._weights_round = ray.put(arrays), now
        ahead = CHUNK_STEPS * len(self.statistics) * sum(other is slot for other in self._orders.values())
        self._orders[slot.actor.collect.remote(self._weights, self._step + ahead)] = slot


def _cores() -> int:
    return int(ray.cluster_resources().get("CPU", 0))
