"""What this process may use of the machine, the limits of a container or a batch job included."""

import math
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

MEMBERSHIPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

_allowance: list[int] = []


def keep_to_cores(cores: int) -> None:
    """Tells this process its share of a machine that others use too."""
    _allowance[:] = [cores]


def usable_cores() -> int:
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1, *_allowance]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    for group in _cgroups("cpu"):
        text = _read(group / "cpu.max") or f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}"
        if quota := re.match(r"(\d+) (\d+)", text):
            limits.append(math.ceil(int(quota[1]) / int(quota[2])))
    return max(1, min(limits))


def free_memory() -> int:
    """The bytes that this process and those that it starts can still take, all together."""
    limits = [psutil.virtual_memory().available]
    for group in _cgroups("memory"):
        for limit_file, usage_file, cache in [
            ("memory.max", "memory.current", "(?:in)?active_file"),
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_(?:in)?active_file"),
        ]:
            if (limit := _read(group / limit_file)).isdigit():
                # Cached files count as used, but the kernel drops them when it needs the room.
                cached = sum(map(int, re.findall(rf"^{cache} (\d+)", _read(group / "memory.stat"), re.MULTILINE)))
                limits.append(int(limit) - max(0, int(_read(group / usage_file) or 0) - cached))
    return max(0, min(limits))


def address_limit() -> int | None:
    """That of `ulimit -v`, in bytes. It counts mapped files too."""
    if hasattr(psutil, "RLIMIT_AS") and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        return limit
    return None


def usable_memory() -> int:
    """The bytes that this process alone can still take."""
    if limit := address_limit():
        return max(0, min(free_memory(), limit - psutil.Process().memory_info().vms))
    return free_memory()


def processor() -> str:
    model = re.search(r"model name\s*: (.*)", _read(Path("/proc/cpuinfo")))
    return model[1] if model else platform.processor()


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and its ancestors. A container may see only the topmost."""
    for line in _read(MEMBERSHIPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 names none
            group = PurePosixPath(path.lstrip("/"))
            yield from (CGROUPS / controllers / ancestor for ancestor in (group, *group.parents))


def _read(path: Path) -> str:
    """The text of a file that only some systems have."""
    return path.read_text().strip() if os.access(path, os.R_OK) else ""
