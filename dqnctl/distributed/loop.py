"""The training loop, fed by actors on a cluster."""

import torch

from dqnctl.builder import Parts
from dqnctl.config.schema import Config
from dqnctl.core.progress import Watcher
from dqnctl.distributed.actor_pool import ActorPool
from dqnctl.errors import InputError
from dqnctl.planning.plan import Plan
from dqnctl.training.loop import Loop

STATELESS_POLICIES = ("greedy", "epsilon_greedy", "apex", "softmax")


class RemoteLoop(Loop):
    envs: ActorPool

    def __init__(
        self, plan: Plan, parts: Parts, memory_device: torch.device, actors: int | None, watcher: Watcher
    ) -> None:
        _refuse_local_methods(plan.config)
        actor_pool = ActorPool(plan.config, plan.spaces, parts.network, actors, watcher.warn)
        super().__init__(plan.config, parts, actor_pool, memory_device)
        watcher.note(f"{actor_pool.size} actors on the cluster share the {plan.config.env.streams} streams")

    def _accelerate_acting(self, compile: bool) -> None:
        pass

    def _act_and_keep(self) -> None:
        actor_pool, memory = self.envs, self.parts.memory
        while actor_pool.lost:
            memory.break_off(actor_pool.lost.pop())
        rows, streams = actor_pool.newest()
        if streams:
            memory.append(rows, streams, actor_pool.lstm_states)


def _refuse_local_methods(config: Config) -> None:
    if config.memory.type == "latest" or config.policy.type not in STATELESS_POLICIES:
        raise InputError(
            "Actors on a cluster play with older weights and keep no counts, so they need a replay memory and one of "
            f"the policies {', '.join(STATELESS_POLICIES)}. With --seeds, whole runs of any kind go to the cluster."
        )
