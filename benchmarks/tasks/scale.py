"""The scale on which random play scores 0, and the best policy 1."""

import hashlib
import json
from contextlib import closing
from statistics import fmean
from typing import NamedTuple

from filelock import FileLock

from tasks.catalog import TASKS
from tasks.task import FOLDER, play

CACHE = FOLDER.parents[1] / "runs" / "suite-scales"


class Scale(NamedTuple):
    random: float
    best: float

    def score(self, mean_return):
        return round((mean_return - self.random) / (self.best - self.random), 4)


def measure(task, seeds):
    with closing(task.make()) as env:
        random = fmean(play(env, seed) for seed in seeds)
        if not callable(task.best):
            return Scale(random, task.best)
        policy = task.best(env)
        return Scale(random, fmean(play(env, seed, policy) for seed in seeds))


def scale_of(name, seeds):
    """On the episodes with these seeds. It is measured again whenever a file of the tasks has changed."""
    sources = [path.read_bytes() for path in sorted(FOLDER.rglob("*.py"))]
    path = CACHE / f"{name}-{hashlib.sha256(repr([seeds, sources]).encode()).hexdigest()[:16]}.json"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / f"{name}.lock"):
        if not path.exists():
            path.write_text(json.dumps(measure(TASKS[name], seeds)))
        return Scale(*json.loads(path.read_text()))
