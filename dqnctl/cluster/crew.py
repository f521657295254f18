"""A run's streams, when actors on a cluster play them."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray
import torch

from dqnctl.cluster.actor import CHUNK_STEPS, Assignment, Chunk, Moment, RemoteActor
from dqnctl.cluster.parcel import Parcel
from dqnctl.config.schema import Config
from dqnctl.core.seeds import derive_seed
from dqnctl.core.spaces import Rows, Spaces
from dqnctl.envs import pooled
from dqnctl.envs.streams import Origin, Streams
from dqnctl.errors import RunError
from dqnctl.networks.network import Network

CHUNKS_ORDERED = 2  # of each actor, so that it plays one while the other travels
MAX_LOSSES = 5  # of one actor, without a chunk in between
SECONDS_TO_WAIT, SECONDS_OF_SILENCE = 0.25, 60


@dataclass(eq=False)
class _Post:
    streams: range
    actor: Any = None
    hirings: int = 0
    losses: int = 0


class Crew(Streams):
    """Each `receive` gives the next step of one actor's streams, with the actions that it chose.

    An actor gets an order for another chunk only when one is taken, so none runs ahead of the learner.
    """

    replayable = False

    def __init__(
        self, config: Config, spaces: Spaces, network: Network, actors: int | None, warn: Callable[[str], None]
    ) -> None:
        count = config.env.streams
        super().__init__(spaces, count, config.env.reward_clip)
        self._config, self._network, self._warn, self._parcel = config, network, warn, Parcel.of(config.code)
        actors = min(count, actors or max(1, _cores() - 1))
        # Interleaved, so that each actor has rungs from all along Ape-X's ladder, however fast it is.
        self._posts = [_Post(range(first, count, actors)) for first in range(actors)]
        self._orders: dict[Any, _Post] = {}  # the oldest first
        self._moments: deque[Moment] = deque()
        self._moved = range(0)
        self._weights: Any = None
        self._weights_round = -1
        self._heard_at = time.monotonic()
        self.lost: list[int] = []  # streams that have broken off, for the caller to empty
        self.lstm_states = torch.zeros(len(self._posts[0].streams), 2, network.lstm_units)  # of the newest rows

    @property
    def size(self) -> int:
        return len(self._posts)

    def newest(self) -> tuple[Rows, range]:
        return self.rows[: len(self._moved)], self._moved

    def receive(self) -> None:
        """Brings nothing if no chunk comes soon, so that the run can still be stopped."""
        if not self._moments and not self._take_chunk():
            self._moved = range(0)
            return
        moment, streams = self._moments.popleft(), self._moved
        self.rows[: len(streams)].view("uint8")[:] = moment.rows
        self.finished += [x._replace(step=self.steps + x.step, stream=streams[x.stream]) for x in moment.finished]
        self.steps += moment.steps
        if moment.keeping:
            self.lstm_states.numpy()[moment.keeping] = moment.lstm_states

    def close(self) -> None:
        for post in self._posts:
            if post.actor:
                ray.kill(post.actor)

    def _reset(self, origins: Mapping[int, Origin]) -> None:
        """The actors seed their streams themselves, and take over only the statistics."""
        for stream, origin in origins.items():
            self.statistics[stream] = origin.get("statistics", []) if isinstance(origin, dict) else []

    def _send(self, actions: Sequence[int], active: Sequence[int]) -> None:
        pass

    def _receive(self, active: Sequence[int]) -> None:
        pass

    def _take_chunk(self) -> bool:
        for post in self._posts:
            if not post.actor:
                self._hire(post)
        ready, _ = ray.wait(list(self._orders), timeout=SECONDS_TO_WAIT)
        if not ready:
            if time.monotonic() - self._heard_at > SECONDS_OF_SILENCE:
                self._heard_at = time.monotonic()
                self._warn("No actor has sent anything for a minute. `ray status` shows whether there are free cores.")
            return False
        post = self._orders.pop(ready[0])
        try:
            chunk: Chunk | str = ray.get(ready[0])
        except ray.exceptions.RayError as error:
            self._dismiss(post, error)
            return False
        if isinstance(chunk, str):
            raise RunError(f"An actor failed:\n{chunk}")
        self._order(post)
        self._moments, self._moved, self._heard_at = deque(chunk.moments), post.streams, time.monotonic()
        post.losses = 0
        for stream, statistics in zip(post.streams, chunk.statistics, strict=True):
            self.statistics[stream] = statistics
        return True

    def _hire(self, post: _Post) -> None:
        seed = derive_seed(self._config.run.seed, f"actor {post.streams.start} at {self.steps}", post.hirings)
        assignment = Assignment(self._config, self.spaces, self._parcel, post.streams, seed, pooled(self.statistics))
        # On a cluster with too few cores, as after a node's loss, actors share them rather than leave streams idle.
        place = {"num_cpus": int(_cores() >= self.size), "scheduling_strategy": "SPREAD"}
        post.actor = ray.remote(RemoteActor).options(**place).remote(assignment)
        post.hirings += 1
        for _ in range(CHUNKS_ORDERED):
            self._order(post)

    def _dismiss(self, post: _Post, error: Exception) -> None:
        ray.kill(post.actor)
        self._orders = {order: other for order, other in self._orders.items() if other is not post}
        self.lost += post.streams
        post.actor, post.losses = None, post.losses + 1
        if post.losses == MAX_LOSSES:
            raise RunError(f"Actor {post.streams.start} died {MAX_LOSSES} times before it sent anything:\n{error}")
        self._warn(f"Actor {post.streams.start} was lost at step {self.steps:,}. Another takes over its streams.")

    def _order(self, post: _Post) -> None:
        # One copy of the weights serves a chunk of each actor, and travels to each node once.
        if (now := self.steps // (CHUNK_STEPS * len(self.rows))) != self._weights_round:
            arrays = {name: tensor.cpu().numpy() for name, tensor in self._network.state_dict().items()}
            self._weights, self._weights_round = ray.put(arrays), now
        ahead = CHUNK_STEPS * len(self.rows) * sum(other is post for other in self._orders.values())
        self._orders[post.actor.collect.remote(self._weights, self.steps + ahead)] = post


def _cores() -> int:
    return int(ray.cluster_resources().get("CPU", 0))
