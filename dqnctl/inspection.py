"""What a checkpoint holds, from its header alone."""

import math
from pathlib import Path
from typing import Any

import safetensors

from dqnctl.checkpointing.best import best_in
from dqnctl.checkpointing.header import read_header, size_on_disk
from dqnctl.core.folder import folder_of
from dqnctl.planning.continuation import stored_settings


def contents(path: Path) -> dict[str, Any]:
    header = read_header(path)
    train_state, config = header.train_state, stored_settings(path, header, [], trust_code=False).config
    with safetensors.safe_open(path, "np") as file:
        names = [name for name in file.keys() if name.startswith("network.") or not train_state]  # noqa: SIM118
        weights = sum(math.prod(file.get_slice(name).get_shape()) for name in names)
        rows = int(file.get_tensor("memory.ring.written").sum()) if train_state else 0
    best = best_in(folder) if (folder := folder_of(path)) else None
    return {
        "path": str(path),
        "holds": "state" if train_state else "weights",
        "format": header.format,
        "bytes": size_on_disk(path, header),
        "env": config.env.id,
        "code": config.code,
        "observations": header.spaces.described(),
        "actions": len(header.spaces.actions),
        "weights": weights,
        "step": header.step,
        "budget": config.run.steps,
        "updates": train_state and train_state.updates,
        "episodes": train_state and train_state.episodes,
        "memory_rows": train_state and min(rows, config.memory.capacity // config.env.streams * config.env.streams),
        "best": best._asdict() if best else None if header.mean is None else {"step": header.step, "mean": header.mean},
        "config": header.config,
    }
