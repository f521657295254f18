"""Where runs and their weights lie. Nothing here imports torch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import chain, count
from pathlib import Path
from typing import BinaryIO

from dqnctl.errors import InputError

FORMAT_VERSION = 1

RUNS = Path("runs")
BEST, LAST, MANIFEST = "best.safetensors", "last.safetensors", "run.json"
RUN_FILES = (MANIFEST, BEST, LAST, "config.yaml", "episodes.csv", "evals.csv", "metrics.csv")


def unused_path(path: Path) -> Path:
    """The path itself or, if it is taken, the first free one of name-2, name-3, ..."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(candidate for candidate in chain([path], numbered) if not candidate.exists())


def refuse_used_folder(folder: Path) -> None:
    if (folder / MANIFEST).exists():
        raise InputError(f"{folder} already holds a run. Give another --out; `dqnctl eval` scores the one there.")
    if taken := [name for name in RUN_FILES if (folder / name).exists()]:
        raise InputError(f"A run in {folder} would overwrite {taken[0]}. Give another --out.")


def claim_folder(out: Path | None, name: str) -> Path:
    """Makes the run's folder. Creating the manifest is the claim, so two runs that start together cannot share it."""
    stamped = RUNS / f"{name.replace('.', '-')}-{datetime.now():%Y%m%d-%H%M%S}"
    while True:
        folder = out or unused_path(stamped)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / MANIFEST).touch(exist_ok=False)
        except OSError as error:
            if not (folder / MANIFEST).exists():
                raise InputError(f"Cannot make the run folder {folder}: {error.strerror}.") from None
            if out:
                refuse_used_folder(out)
        else:
            return folder


def find_weights(checkpoint: str | Path | None) -> Path:
    """A file as it is; a folder's best weights, or its last if it has none; by default the newest run's."""
    if checkpoint is None:
        if not (manifests := list(RUNS.glob(f"**/{MANIFEST}"))):
            raise InputError(f"There is no run under {RUNS}/. Name a checkpoint, or run `dqnctl train cartpole`.")
        checkpoint = max(manifests, key=lambda manifest: manifest.stat().st_mtime).parent
    path = Path(checkpoint)
    for candidate in (path, path / BEST, path / LAST):
        if candidate.is_file():
            return candidate
    raise InputError(f"{path} holds no {BEST} or {LAST}." if path.is_dir() else f"There is no file or folder {path}.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes this name only once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
