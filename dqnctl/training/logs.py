"""The run folder's manifest and tables."""

import csv
import json
import platform
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import torch

from dqnctl.core.machine import processor, usable_cores
from dqnctl.training.files import FORMAT_VERSION, MANIFEST

PACKAGES = ("dqnctl", "torch", "gymnasium", "ale-py", "numpy")


def write_manifest(folder: Path, device: torch.device, memory_device: torch.device) -> None:
    manifest = {
        "format": FORMAT_VERSION,
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "command": sys.argv,
        "versions": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
        "hardware": {
            "system": platform.platform(),
            "processor": processor(),
            "cores": usable_cores(),
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
            "memory_device": memory_device.type,
        },
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


class Table:
    """A CSV file that is complete after each `extend`, so that it can be read while the run goes on."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self._path, self.columns = path, columns
        self.extend([columns])

    def extend(self, rows: Iterable[Iterable[object]]) -> None:
        with self._path.open("a", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)
