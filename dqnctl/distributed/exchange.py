"""Messages between Ray tasks and their driver, which Ray itself hands only a task's result."""

import asyncio
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


class Exchange:
    def __init__(self) -> None:
        self._messages: asyncio.Queue[tuple[int, Any]] = asyncio.Queue()
        self._replies: dict[int, asyncio.Future[Any]] = {}

    async def ask(self, task: int, message: Any) -> Any:
        reply = self._replies[task] = asyncio.get_running_loop().create_future()
        self._messages.put_nowait((task, message))
        return await reply

    async def take(self) -> tuple[int, Any]:
        return await self._messages.get()

    async def reply(self, task: int, reply: Any) -> None:
        self._replies.pop(task).set_result(reply)


def open_exchange(tasks: int) -> Any:
    """On the driver's node, so that no other node's loss takes it along."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(Exchange).options(num_cpus=0, scheduling_strategy=here, max_concurrency=tasks + 1000).remote()
