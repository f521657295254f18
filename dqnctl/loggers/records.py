"""Reads runs back, finished or not, and groups those that differ only in their seed. Nothing here imports torch."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dqnctl.config.fields import flat
from dqnctl.config.layer import read_file
from dqnctl.core.folder import CONFIG, MANIFEST
from dqnctl.errors import InputError
from dqnctl.loggers.csv_log import Columns, read_table
from dqnctl.loggers.manifest import read_manifest

# They change neither what is learned nor how it is measured, beyond rounding.
INCIDENTAL = {
    *("description", "env.workers", "env.restore", "eval.streams", "run.seed", "run.device", "run.threads"),
    *("run.precision", "run.compile", "run.log_every", "run.checkpoint_every", "run.tensorboard"),
}


@dataclass(frozen=True)
class Record:
    folder: Path
    settings: dict[str, Any]  # by dotted key

    @property
    def has_ended(self) -> bool:
        return bool(read_manifest(self.folder).get("stopped_by"))

    def table(self, name: str) -> Columns:
        return read_table(self.folder / f"{name}.csv")


@dataclass(frozen=True)
class Group:
    name: str
    records: list[Record]
    differences: dict[str, Any]  # its value of each setting that is not the same in all groups


def find_records(paths: Iterable[str | Path]) -> list[Record]:
    """Each path is a run folder, or has run folders below it."""
    folders: dict[Path, Path] = {}
    for path in map(Path, paths):
        found = [path / MANIFEST] if (path / MANIFEST).exists() else sorted(path.glob(f"**/{MANIFEST}"))
        if not found:
            raise InputError(f"There is no run in {path}.")
        folders |= {manifest.parent.resolve(): manifest.parent for manifest in found}
    return [
        Record(folder, dict(flat(read_file(folder / CONFIG, from_user=False).values))) for folder in folders.values()
    ]


def grouped(records: Sequence[Record], ignored: Iterable[str] = ()) -> list[Group]:
    keys = [
        key for key in {key: 0 for record in records for key in record.settings} if key not in {*INCIDENTAL, *ignored}
    ]
    differing = [key for key in keys if len({repr(record.settings.get(key)) for record in records}) > 1]
    members: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        members[repr([record.settings.get(key) for key in differing])].append(record)
    differences = [{key: group[0].settings.get(key) for key in differing} for group in members.values()]
    names = [_name([record.folder for record in group]) for group in members.values()]
    if len({*names}) < len(names) or not all(names):  # the folders do not tell them apart
        names = [", ".join(f"{key}={value}" for key, value in own.items()) or "runs" for own in differences]
    return [Group(*fields) for fields in zip(names, members.values(), differences, strict=True)]


def _name(folders: list[Path]) -> str:
    """What the folders' names share, without a seed or a time; or else the folder that holds them."""
    folders = [folder.resolve() for folder in folders]
    if len(folders) == 1 and not folders[0].name.startswith("seed-"):
        return folders[0].name
    stems = {re.sub(r"(^|[-_ ])(seed[-_ ]?)?\d+(-\d+)*$", "", folder.name) for folder in folders}
    shared = stems.pop() if len(stems) == 1 else ""
    return shared or Path(os.path.commonpath([folder.parent for folder in folders])).name
