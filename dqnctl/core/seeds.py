"""Independent random streams from one seed."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


def derive_seed(seed: int, purpose: str, index: int = 0) -> int:
    """A hash, so that neighbouring seeds share nothing; 31 bits, the most that ale-py takes."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{purpose}/{index}".encode()).digest()[:4]) >> 1


@contextmanager
def global_seed(seed: int) -> Iterator[None]:
    """Seeds the global generators that some envs draw from, and puts them back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
