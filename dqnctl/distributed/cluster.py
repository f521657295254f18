"""Joins a Ray cluster that the user has started. Ray is an extra, and is imported only to join one."""

import logging
import os
import re
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from dqnctl.errors import InputError, missing_extra

SECONDS_TO_ANSWER = 5


@contextmanager
def joined(address: str | None) -> Iterator[None]:
    """Makes this process a driver on the cluster, if there is one to join."""
    if address is None:
        yield
        return
    refuse_unreachable(address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Under `uv run`, Ray would upload the working folder and start each worker through uv, which nodes need not have.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    import ray

    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(
            f"Cannot join the cluster at {address}: {error.__cause__ or error}\nRun dqnctl on one of its nodes, with "
            "the cluster's RAY_AUTH_MODE and token."
        ) from None
    try:
        yield
    finally:
        ray.shutdown()
        if signal.getsignal(signal.SIGTERM) is not on_sigterm:  # Ray leaves a handler of its own
            signal.signal(signal.SIGTERM, on_sigterm)


def refuse_unreachable(address: str | None) -> None:
    """Ray would start a cluster for some other forms of address, and wait for minutes for a head that is not there."""
    if address is None:
        return
    if not find_spec("ray"):
        raise missing_extra("--cluster", "ray")
    if not (parts := re.fullmatch(r"(?:([\w.-]+)|\[([\da-fA-F:]+)\]):(\d{1,5})", address)) or int(parts[3]) > 65535:
        raise InputError(f"--cluster takes the head's HOST:PORT, as `ray start --head` prints it, not {address!r}.")
    try:
        socket.create_connection((parts[1] or parts[2], int(parts[3])), SECONDS_TO_ANSWER).close()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"No cluster answers at {address} ({error}). Check the address, and that the head is running."
        ) from None
