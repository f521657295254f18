"""The training loop, fed by actors on a cluster."""

import torch

from dqnctl.builder import Parts
from dqnctl.cluster.crew import Crew
from dqnctl.config.schema import Config
from dqnctl.errors import InputError
from dqnctl.training.loop import Loop
from dqnctl.training.plan import Plan
from dqnctl.training.progress import Watcher

STATELESS_POLICIES = ("greedy", "epsilon_greedy", "apex", "softmax")


class RemoteLoop(Loop):
    streams: Crew

    def __init__(
        self, plan: Plan, parts: Parts, memory_device: torch.device, actors: int | None, watcher: Watcher
    ) -> None:
        _refuse_local_methods(plan.config)
        crew = Crew(plan.config, plan.spaces, parts.network, actors, watcher.warn)
        super().__init__(plan.config, parts, crew, memory_device)
        watcher.note(f"{crew.size} actors on the cluster share the {plan.config.env.streams} streams")

    def _accelerate_acting(self, compile: bool) -> None:
        pass

    def _act_and_keep(self) -> None:
        crew, memory = self.streams, self.parts.memory
        while crew.lost:
            memory.break_off(crew.lost.pop())
        rows, streams = crew.newest()
        if streams:
            memory.append(rows, streams, crew.lstm_states)


def _refuse_local_methods(config: Config) -> None:
    if config.memory.type == "latest" or config.policy.type not in STATELESS_POLICIES:
        raise InputError(
            "Actors on a cluster play with older weights and keep no counts, so they need a replay memory and one of "
            f"the policies {', '.join(STATELESS_POLICIES)}. With --seeds, whole runs of any kind go to the cluster."
        )
