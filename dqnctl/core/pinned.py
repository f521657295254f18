"""Keeps hold of a folder, whatever becomes of its name."""

import os
import sys
import weakref
from pathlib import Path


class PinnedFolder:
    """Paths that are taken from it stay good for as long as it lives."""

    def __init__(self, path: Path) -> None:
        self._given, self._absolute = path, path.absolute()
        if os.name == "posix":  # Windows refuses to rename a folder while its lock file is open
            self._descriptor = os.open(path, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptor)

    @property
    def path(self) -> Path:
        """The path to read and write through. It may mean nothing to people or to other processes."""
        if sys.platform == "darwin":
            import fcntl

            return Path(os.fsdecode(fcntl.fcntl(self._descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0")))
        if sys.platform == "linux" and (link := Path(f"/proc/self/fd/{self._descriptor}")).exists():
            return link
        return self._absolute

    @property
    def name(self) -> Path:
        """The path that it was given by or, once that leads elsewhere, its present one."""
        present = self.path.resolve()
        return self._given if self._given.resolve() == present else present
