"""The run folder's CSV tables."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dqnctl.core.files import first_rows, sync, writing
from dqnctl.errors import InputError

Columns = dict[str, NDArray[np.float64]]


class CsvLog:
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


def read_table(path: Path) -> Columns:
    """By column, with NaN for an empty cell. A line that is still being written is left out."""
    if not path.exists():
        return {}
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    heading, _, body = text[: text.rfind("\n") + 1].partition("\n")
    names = heading.split(",")
    if ",," in body or ",\n" in body:
        body = re.sub(r",(?=[,\n])", ",nan", body)
    try:
        cells = np.loadtxt(io.StringIO(body), delimiter=",", ndmin=2) if body.strip() else np.zeros((0, len(names)))
        return dict(zip(names, cells.T, strict=True))
    except ValueError as error:
        raise InputError(f"{path} is not a table of numbers with commas between them ({error}).") from None
