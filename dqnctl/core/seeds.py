"""Independent random streams from one seed."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def derive_seed(seed: int, purpose: str, index: int = 0) -> int:
    """A hash, so that neighbouring seeds share nothing; 31 bits, the most that ale-py takes."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{purpose}/{index}".encode()).digest()[:4]) >> 1


def seed_globally(seed: int) -> None:
    """Seeds the global generators, which careless envs draw from."""
    random.seed(seed)
    np.random.seed(seed)


def global_state() -> list[Any]:
    """Of the global generators, as JSON can hold it."""
    kind, keys, *rest = np.random.get_state()
    return [random.getstate(), [kind, np.asarray(keys).tolist(), *rest]]


def set_global_state(state: list[Any]) -> None:
    (version, keys, gauss), numpy_state = state
    random.setstate((version, tuple(keys), gauss))
    np.random.set_state(tuple(numpy_state))


@contextmanager
def global_seed(seed: int) -> Iterator[None]:
    """Seeds the global generators, and puts them back afterwards."""
    before = global_state()
    seed_globally(seed)
    try:
        yield
    finally:
        set_global_state(before)
