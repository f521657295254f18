"""Keeps a run's warnings in its folder."""

from dqnctl.core.files import writing
from dqnctl.core.folder import WARNINGS
from dqnctl.core.pinned import PinnedFolder
from dqnctl.core.progress import Watcher


class WarningLog(Watcher):
    """Passes everything on to a watcher. Warnings from before the folder exists wait for it."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._waiting = watcher, list[str]()
        self._folder: PinnedFolder | None = None
        for name in vars(Watcher):
            if not name.startswith("_") and name != "warn":
                setattr(self, name, getattr(watcher, name))

    def keep_in(self, folder: PinnedFolder) -> None:
        self._folder = folder
        self._write()

    def warn(self, message: str) -> None:
        self._waiting.append(message)
        self._write()
        self._watcher.warn(message)

    def _write(self) -> None:
        if self._folder and self._waiting:
            path = self._folder.path / WARNINGS
            with writing(path), path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.writelines(f"{message}\n" for message in self._waiting)
            self._waiting.clear()
