"""Copies a run folder between machines, so that the copy is a whole run at every moment."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from dqnctl.core.files import partial_path, replacing, sync, writing
from dqnctl.core.folder import BEST, CHECKPOINT, CURVES, EARLIER_BEST, LOCK, MANIFEST, PIECES
from dqnctl.core.pinned import PinnedFolder

File = tuple[str, bytes]


class Sender:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sent: dict[str, tuple[int, ...]] = {}

    def names(self) -> list[str]:
        names = (path.relative_to(self._folder).as_posix() for path in self._folder.rglob("*") if path.is_file())
        return [name for name in names if name != LOCK and ".partial/" not in name]

    def changed(self) -> list[str]:
        """Since the last call."""
        found = {name: (self._folder / name).stat() for name in self.names()}
        before, self._sent = self._sent, {name: (x.st_ino, x.st_mtime_ns, x.st_size) for name, x in found.items()}
        return [name for name, marks in self._sent.items() if before.get(name) != marks]

    def changes(self) -> Iterator[File]:
        return ((name, (self._folder / name).read_bytes()) for name in self.changed())


class Receiver:
    """Gathers files, and moves them into the folder together. It keeps to that folder if it is renamed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pinned = PinnedFolder(folder) if folder.is_dir() else None
        self._names: list[str] = []

    def add(self, name: str, content: bytes) -> None:
        with writing(self._folder / name):
            (self._draft / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._draft / name) as partial:
            partial.write_bytes(content)
        self._names.append(name)

    def commit(self, present: list[str]) -> None:
        """`present` names all files of the original. Those that the run has deleted are deleted here too."""
        with writing(self._folder):
            if self._pinned:
                self._move_into(self._pinned.path, present)
            elif self._names:
                self._draft.rename(self._folder)
                sync(self._folder.parent)
                self._pinned = PinnedFolder(self._folder)
        self.discard()

    def discard(self) -> None:
        self._names.clear()
        shutil.rmtree(self._draft, ignore_errors=True)

    @property
    def _draft(self) -> Path:
        return partial_path((self._pinned.path / CHECKPOINT).with_name("incoming") if self._pinned else self._folder)

    def _move_into(self, folder: Path, present: list[str]) -> None:
        # A checkpoint needs its pieces and its tables' rows, and the manifest tells that the run has ended.
        for name in sorted(self._names, key=lambda name: (name == MANIFEST, name == CHECKPOINT, name == BEST)):
            (folder / name).parent.mkdir(exist_ok=True)
            sync((self._draft / name).replace(folder / name).parent)
        if CHECKPOINT in present:
            deletable = {*folder.glob(PIECES), *(folder / name for name in (BEST, EARLIER_BEST, CURVES))}
            for file in deletable - {folder / name for name in present}:
                file.unlink(missing_ok=True)
