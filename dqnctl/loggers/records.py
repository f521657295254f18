"""Reads runs back, finished or not, and groups those that differ only in their seed. Nothing here imports torch."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dqnctl.config.fields import flat
from dqnctl.config.identity import Identity, named_files, shown
from dqnctl.config.layer import read_file
from dqnctl.config.migrations import FORMAT_VERSION, migrated
from dqnctl.core.folder import CONFIG, MANIFEST
from dqnctl.errors import InputError
from dqnctl.loggers.csv_log import Columns, read_table
from dqnctl.loggers.history import history_in
from dqnctl.loggers.manifest import calls_in, read_manifest

NOT_SETTINGS = ("code", "history", "stopped", "evaluation")  # what else can set groups apart
RETURN, INFO = "return", "info."  # the usual metric, and how the names of the others begin


@dataclass(frozen=True, eq=False)
class Record:
    folder: Path
    settings: dict[str, Any]  # those that apply, by dotted key
    identity: Identity
    manifest: dict[str, Any]
    evaluation: str | None = None  # how it was evaluated, if it is judged by a named evaluation

    @classmethod
    def read(cls, folder: Path) -> "Record":
        manifest = read_manifest(folder)
        values = migrated(read_file(folder / CONFIG, from_user=False).values, manifest.get("format", FORMAT_VERSION))
        code = calls_in(manifest)[-1].get("code") if manifest else {}
        identity = Identity.of(values, code, history_in(folder, manifest), folder / CONFIG)
        return cls(folder, dict(flat(values)), identity, manifest)

    @property
    def stopped_by(self) -> str | None:
        return self.manifest.get("stopped_by")

    @property
    def stopped_early(self) -> str | None:
        """How long it was given, if its time ran out before its steps did."""
        if self.stopped_by != "time":
            return None
        limit, commands = self.settings.get("run.time_limit") or 0, len(calls_in(self.manifest))
        return f"by a time limit of {limit:g} s" + f" in command {commands}" * (commands > 1)

    def table(self, name: str) -> Columns:
        return read_table(self.folder / f"{name}.csv")

    def is_copy_of(self, other: "Record") -> bool:
        """Whether all its episodes are the other's first ones, given that they share their identity and seed."""
        columns = [("episodes", "step"), ("episodes", "return"), ("evals", "mean")]
        none = np.zeros(0)
        pairs = [(self.table(name).get(column, none), other.table(name).get(column, none)) for name, column in columns]
        return all(np.array_equal(ours, theirs[: len(ours)]) for ours, theirs in pairs)


@dataclass(frozen=True)
class Group:
    name: str
    records: list[Record]
    differences: dict[str, Any]  # its value of each setting, and of NOT_SETTINGS, that is not the same in all groups


def find_records(paths: Iterable[str | Path]) -> list[Record]:
    """Each path is a run folder, or has run folders below it."""
    folders: dict[Path, Path] = {}
    for path in map(Path, paths):
        manifests = [path / MANIFEST] if (path / MANIFEST).exists() else sorted(path.glob(f"**/{MANIFEST}"))
        if not (found := [manifest.parent for manifest in manifests if manifest.with_name(CONFIG).exists()]):
            raise InputError(f"There is no run in {path}.")
        folders |= {folder.resolve(): folder for folder in found}
    return [Record.read(folder) for folder in folders.values()]


def without_copies(records: Sequence[Record]) -> list[Record]:
    """Copies of a run, and exact repeats of it, are one run. The one that got furthest stands for them."""
    kept: dict[tuple[str, int, str | None], list[Record]] = defaultdict(list)
    for record in records:
        same_seed = kept[record.identity.digest(), record.identity.seed, record.evaluation]
        if not any(record.is_copy_of(other) for other in same_seed):
            same_seed[:] = [*(other for other in same_seed if not other.is_copy_of(record)), record]
    originals = {record for same_seed in kept.values() for record in same_seed}
    return [record for record in records if record in originals]


def grouped(records: Sequence[Record], ignored: Sequence[str] = ()) -> list[Group]:
    members: dict[tuple[str, str | None, str | None], list[Record]] = defaultdict(list)
    for record in without_copies(records):
        members[record.identity.digest(ignored), record.stopped_early, record.evaluation].append(record)
    differences = _differences([group[0] for group in members.values()], ignored)
    names = [_name([record.folder for record in group]) for group in members.values()]
    if len({*names}) < len(names) or not all(names):  # the folders do not tell them apart
        names = [listed(values) or "runs" for values in differences]
    return [Group(*fields) for fields in zip(names, members.values(), differences, strict=True)]


def listed(differences: dict[str, Any]) -> str:
    phrases = {"code": "{1}", "history": "{1}", "stopped": "{0} {1}", "evaluation": "{1}"}
    given = {key: shown(value) for key, value in differences.items() if value is not None or key not in phrases}
    return ", ".join(phrases.get(key, "{0}={1}").format(key, value) for key, value in given.items())


def _differences(records: list[Record], ignored: Sequence[str]) -> list[dict[str, Any]]:
    shared_code = set.intersection(*({*record.identity.code.values()} for record in records))
    described = [
        {key: value for key, value in record.identity.settings.items() if key in record.settings and key not in ignored}
        | {
            "code": named_files(record.identity.code, shared_code) or None,
            "history": "; ".join(record.identity.history) or None,
            "stopped": record.stopped_early,
            "evaluation": record.evaluation,
        }
        for record in records
    ]
    compared = [record.identity.settings | values for record, values in zip(records, described, strict=True)]
    keys = dict.fromkeys(key for values in described for key in values)
    differing = [key for key in keys if len({shown(values.get(key)) for values in compared}) > 1]
    return [{key: values.get(key) for key in differing} for values in described]


def _name(folders: list[Path]) -> str:
    """What the folders' names share, without a seed or a time; or else the folder that holds them."""
    folders = [folder.resolve() for folder in folders]
    if len(folders) == 1 and not folders[0].name.startswith("seed-"):
        return folders[0].name
    stems = {re.sub(r"(^|[-_ ])(seed[-_ ]?)?\d+(-\d+)*$", "", folder.name) for folder in folders}
    shared = stems.pop() if len(stems) == 1 else ""
    return shared or Path(os.path.commonpath([folder.parent for folder in folders])).name
