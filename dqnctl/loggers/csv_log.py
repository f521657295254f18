"""The run folder's CSV tables."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dqnctl.core.evaluation import MAX_INFO
from dqnctl.core.files import first_rows, replacing, sync, writing
from dqnctl.core.pinned import PinnedFolder
from dqnctl.errors import InputError

Columns = dict[str, NDArray[np.float64]]

INFO = "info."  # begins the name of a column that comes from an env's `info`


class CsvLog:
    """A CSV file that is complete after each `extend`, so that it can be read while the run goes on."""

    def __init__(self, folder: PinnedFolder, name: str, columns: Sequence[str], kept_rows: int) -> None:
        """Columns that a kept heading lacks are added to it. Those that only it has stay empty from here on."""
        self._folder, self._name, self.columns = folder, name, columns
        kept = first_rows(self._path, kept_rows)
        heading, _, body = kept.partition(b"\n")
        self._heading, self.rows = _names(heading.decode("utf-8-sig", "replace")), body.count(b"\n")
        if added := [column for column in columns if column not in self._heading]:
            self._add_columns(added)
        else:
            with writing(self._path), self._path.open("ab") as table:
                table.truncate(len(kept))

    def extend(self, rows: Sequence[Iterable[object]], infos: Sequence[Mapping[str, float]] = ()) -> None:
        """`infos` has one for each row. A name in them gets its column when it first appears."""
        columns = {name: info_column(name) for info in infos for name in info}
        room = max(0, MAX_INFO - sum(column.startswith(INFO) for column in self._heading))
        if added := [column for column in dict.fromkeys(columns.values()) if column not in self._heading][:room]:
            self._add_columns(added)
        if self._heading != [*self.columns]:
            named = [dict(zip(self.columns, row, strict=True)) for row in rows]
            for cells, info in zip(named, infos, strict=False):
                cells |= {columns[name]: value for name, value in info.items()}
            rows = [map(cells.get, self._heading) for cells in named]
        with writing(path := self._path), path.open("a", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)
        self.rows += len(rows)

    def sync(self) -> None:
        with writing(self._path):
            sync(self._path)

    def _add_columns(self, added: list[str]) -> None:
        body = first_rows(self._path, self.rows).partition(b"\n")[2]
        self._heading += added
        with replacing(self._path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerow(self._heading)
            file.writelines(f"{row}{',' * len(added)}\n" for row in body.decode(errors="replace").splitlines())

    @property
    def _path(self) -> Path:
        return self._folder.path / self._name


def info_column(name: str) -> str:
    return column_name(INFO + name)


def column_name(text: str) -> str:
    """Without the characters at which some spreadsheet would begin another cell, which could then be a formula."""
    return re.sub(r"[\x00-\x1f;\ud800-\udfff]", " ", text)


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
