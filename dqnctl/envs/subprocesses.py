"""Shares the streams among the processes of a Gymnasium vector env, which would itself give each stream its own."""

import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv

from dqnctl.core import user_code
from dqnctl.core.seeds import derive_seed, seed_globally
from dqnctl.envs.sync import Orders, Outcome, Reset, SyncEnvs
from dqnctl.errors import RunError

SECONDS_TO_CLOSE = 5


class SubprocessEnvs:
    """Takes the same orders as `Copies`."""

    def __init__(self, open_envs: Callable[[range], SyncEnvs], streams: int, count: int) -> None:
        shares = [partial(_Worker, open_envs, range(first, streams, count)) for first in range(count)]
        try:
            # A forked child could hang in the threads of torch, which it would inherit dead.
            self._pool = AsyncVectorEnv(shares, shared_memory=False, context="spawn")
        except (EOFError, OSError):
            raise RunError(
                "A worker process died as it started. A script that uses env.workers must train below "
                '`if __name__ == "__main__":`.'
            ) from None

    def send(self, orders: Orders) -> None:
        with suppress(OSError):  # a dead worker, which `receive` reports
            self._pool.call_async("obey", orders)

    def receive(self) -> dict[int, Outcome]:
        try:
            replies = self._pool.call_wait()
        except (EOFError, OSError, gymnasium.error.NoAsyncCallError):
            raise RunError("A worker process died. Try env.workers=0, to see why.") from None
        for reply in replies:
            if isinstance(reply, str):
                raise RunError(f"The env failed in a worker process:\n{reply}")
        return dict(sorted(outcome for reply in replies for outcome in reply.items()))

    def close(self) -> None:
        """Lets the envs close themselves, but waits for none that hangs."""
        self._pool.closed = True  # its own `close` waits for ever, and fails on a dead worker
        for pipe in filter(None, self._pool.parent_pipes):
            with suppress(OSError):
                pipe.send(("close", None))
        for process in self._pool.processes:
            process.join(SECONDS_TO_CLOSE)
            process.kill()


class _Worker(gymnasium.Env[Any, Any]):
    """An env in name only. It opens the real ones at its first order, because the parent makes one of these too."""

    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, open_envs: Callable[[range], SyncEnvs], streams: range) -> None:
        self._open, self._streams = open_envs, streams
        self._envs: SyncEnvs | None = None

    def obey(self, orders: Orders) -> dict[int, Outcome] | str:
        try:
            self._envs = self._envs or self._start(orders[self._streams[0]])
            self._envs.send(orders)
            return self._envs.receive()
        except Exception as error:
            return user_code.explained(error)

    def close(self) -> None:
        if self._envs:
            self._envs.close()

    def _start(self, first_order: int | Reset) -> SyncEnvs:
        for number in (signal.SIGINT, signal.SIGTERM):  # they are for the parent, which saves and then closes this
            signal.signal(number, lambda *_: None)
        seed_globally(derive_seed(0, f"worker {first_order}"))
        return self._open(self._streams)
