"""Writes files so that no kill, power cut or full disk leaves half of one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count, islice
from pathlib import Path

from safetensors import SafetensorError

from dqnctl.errors import RunError


def unused_path(path: Path) -> Path:
    """The path itself or, if it is taken, the first free one of name-2, name-3, ..."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(candidate for candidate in chain([path], numbered) if not candidate.exists())


def partial_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}.partial")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write into a message."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        reason = getattr(error, "strerror", None) or error
        shown = path.resolve() if path.is_absolute() else path  # a pinned folder's path says nothing to people
        raise RunError(f"Cannot write {shown}: {reason}. What was saved before is intact.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the real name only once the file is whole and on the disk."""
    staging = partial_path(path)  # a folder, since some writers make temporary files beside the one that they write
    try:
        with writing(path):
            staging.mkdir(exist_ok=True)
            yield staging / "file"
            sync(staging / "file")
            (staging / "file").replace(path)
            sync(path.parent)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def remove_partials(folder: Path, name: str = "*") -> None:
    """Removes what killed processes left of the files of this name."""
    for staging in folder.glob(f".{name}.*.partial"):
        shutil.rmtree(staging, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def sync(path: Path) -> None:
    """Waits until a file's content, or a folder's list of names, is on the disk."""
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDWR if path.is_file() else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def first_rows(path: Path, count: int) -> bytes:
    """A table's heading and so many of its rows, or fewer if it has no more whole ones."""
    if not path.exists():
        return b""
    with path.open("rb") as file:
        return b"".join(line for line in islice(file, count + 1) if line.endswith(b"\n"))
