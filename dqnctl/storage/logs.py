"""The run folder's manifest and tables."""

import csv
import json
import platform
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

from dqnctl.core.machine import processor, usable_cores
from dqnctl.storage.files import sync, write_text, writing
from dqnctl.storage.folder import MANIFEST
from dqnctl.storage.header import FORMAT_VERSION

PACKAGES = ("dqnctl", "torch", "gymnasium", "ale-py", "numpy")


def write_manifest(folder: Path, step: int, devices: dict[str, str], code: dict[str, str]) -> None:
    """Describes the command that starts a run. Each that continues it is added under `continued`."""
    call: dict[str, Any] = {
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "step": step,
        "command": sys.argv,
        "versions": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
        "hardware": {"system": platform.platform(), "processor": processor(), "cores": usable_cores(), **devices},
        "code": code,
    }
    if earlier := read_manifest(folder):
        _store(folder, earlier | {"stopped_by": None, "continued": [*earlier.get("continued", []), call]})
    else:
        _store(folder, {"format": FORMAT_VERSION, "stopped_by": None, **call})


def note_ending(folder: Path, stopped_by: str) -> None:
    _store(folder, read_manifest(folder) | {"stopped_by": stopped_by})


def read_manifest(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):  # no state depends on it, so a broken one is simply begun anew
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    return {}


def _store(folder: Path, manifest: dict[str, Any]) -> None:
    write_text(folder / MANIFEST, json.dumps(manifest, indent=2) + "\n")


def first_rows(path: Path, count: int) -> bytes:
    """A table's heading and so many of its rows, or fewer if it has no more whole ones."""
    if not path.exists():
        return b""
    with path.open("rb") as file:
        return b"".join(line for line in islice(file, count + 1) if line.endswith(b"\n"))


class Table:
    """A CSV file that is complete after each `extend`, so that it can be read while the run goes on."""

    def __init__(self, path: Path, columns: Sequence[str], kept_rows: int) -> None:
        self._path, self.columns = path, columns
        kept = first_rows(path, kept_rows)
        with writing(path), path.open("ab") as file:
            file.truncate(len(kept))
        self.rows = kept.count(b"\n") - 1
        if not kept:
            self.extend([columns])

    def extend(self, rows: Sequence[Iterable[object]]) -> None:
        with writing(self._path), self._path.open("a", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)
        self.rows += len(rows)

    def sync(self) -> None:
        with writing(self._path):
            sync(self._path)


class Board:
    """TensorBoard's event files. What a killed run had written past `step` is hidden."""

    def __init__(self, folder: Path, step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1, flush_secs=10)

    def add(self, step: int, section: str, scalars: Mapping[str, float | None]) -> None:
        for name, value in scalars.items():
            if value is not None and name != "step":
                self._writer.add_scalar(f"{section}/{name}", value, step)

    def close(self) -> None:
        self._writer.close()
