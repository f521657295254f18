"""What this process may use of the machine, a container's limits included."""

import math
import os
import platform
import re
from pathlib import Path

import psutil

_allowance: list[int] = []


def keep_to_cores(cores: int) -> None:
    """Tells this process its share of a machine that others use too."""
    _allowance[:] = [cores]


def usable_cores() -> int:
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1, *_allowance]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    if quota := re.match(r"(\d+) (\d+)", _read("/sys/fs/cgroup/cpu.max")):
        limits.append(math.ceil(int(quota[1]) / int(quota[2])))
    return max(1, min(limits))


def usable_memory() -> int:
    available, limit = psutil.virtual_memory().available, _read("/sys/fs/cgroup/memory.max")
    return min(available, int(limit)) if limit.isdigit() else available


def processor() -> str:
    model = re.search(r"model name\s*: (.*)", _read("/proc/cpuinfo"))
    return model[1] if model else platform.processor()


def _read(path: str) -> str:
    """The text of a file that only some systems have."""
    return Path(path).read_text().strip() if os.access(path, os.R_OK) else ""
