"""What a checkpoint holds, from its header alone."""

import math
from pathlib import Path
from typing import Any

import safetensors

from dqnctl.storage.folder import folder_of
from dqnctl.storage.header import read_header, size_on_disk
from dqnctl.training.continuation import best_in, stored_settings


def contents(path: Path) -> dict[str, Any]:
    header = read_header(path)
    standing, config = header.standing, stored_settings(path, header, [], trust_code=False).config
    with safetensors.safe_open(path, "np") as file:
        names = [name for name in file.keys() if name.startswith("network.") or not standing]  # noqa: SIM118
        weights = sum(math.prod(file.get_slice(name).get_shape()) for name in names)
        rows = int(file.get_tensor("memory.ring.written").sum()) if standing else 0
    best = best_in(folder) if (folder := folder_of(path)) else None
    return {
        "path": str(path),
        "holds": "state" if standing else "weights",
        "format": header.format,
        "bytes": size_on_disk(path, header),
        "env": config.env.id,
        "code": config.code,
        "observations": header.spaces.described(),
        "actions": len(header.spaces.actions),
        "weights": weights,
        "step": header.step,
        "budget": config.run.steps,
        "updates": standing and standing.updates,
        "episodes": standing and standing.episodes,
        "memory_rows": standing and min(rows, config.memory.capacity // config.env.streams * config.env.streams),
        "best": best._asdict() if best else None if header.mean is None else {"step": header.step, "mean": header.mean},
        "config": header.config,
    }
