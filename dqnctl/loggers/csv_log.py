"""The run folder's CSV tables."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dqnctl.core.files import first_rows, replacing, sync, writing
from dqnctl.core.pinned import PinnedFolder
from dqnctl.errors import InputError

Columns = dict[str, NDArray[np.float64]]


class CsvLog:
    """A CSV file that is complete after each `extend`, so that it can be read while the run goes on."""

    def __init__(self, folder: PinnedFolder, name: str, columns: Sequence[str], kept_rows: int) -> None:
        """Columns that a kept heading lacks are added to it. Those that only it has stay empty from here on."""
        self._folder, self._name, self.columns = folder, name, columns
        kept = first_rows(self._path, kept_rows)
        heading, _, body = kept.partition(b"\n")
        earlier = _names(heading.decode("utf-8-sig", "replace"))
        added = [column for column in columns if column not in earlier]
        self._heading, self.rows = [*earlier, *added], body.count(b"\n")
        if added:
            with replacing(self._path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file, lineterminator="\n").writerow(self._heading)
                file.writelines(f"{row}{',' * len(added)}\n" for row in body.decode(errors="replace").splitlines())
        else:
            with writing(self._path), self._path.open("ab") as table:
                table.truncate(len(kept))

    def extend(self, rows: Sequence[Iterable[object]]) -> None:
        if self._heading != [*self.columns]:
            rows = [map(dict(zip(self.columns, row, strict=True)).get, self._heading) for row in rows]
        with writing(path := self._path), path.open("a", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)
        self.rows += len(rows)

    def sync(self) -> None:
        with writing(self._path):
            sync(self._path)

    @property
    def _path(self) -> Path:
        return self._folder.path / self._name


def read_table(path: Path) -> Columns:
    """By column, with NaN for an empty cell. A line that is still being written is left out."""
    if not path.exists():
        return {}
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    heading, _, body = text[: text.rfind("\n") + 1].partition("\n")
    if not (names := _names(heading)):
        return {}
    if ",," in body or ",\n" in body:
        body = re.sub(r",(?=[,\n])", ",nan", body)
    try:
        cells = np.loadtxt(io.StringIO(body), delimiter=",", ndmin=2) if body.strip() else np.zeros((0, len(names)))
        return dict(zip(names, cells.T, strict=True))
    except ValueError as error:
        raise InputError(f"{path} is not a table of numbers with commas between them ({error}).") from None


def _names(heading: str) -> list[str]:
    return next(csv.reader([heading]), [])
