"""Takes the user's code to another machine."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from dqnctl.core import user_code
from dqnctl.errors import RunError


@dataclass(frozen=True)
class CodeBundle:
    version: str
    references: list[str]
    folders: dict[str, dict[str, bytes]]  # by each file that is named: itself, and what it imported from beside it

    @classmethod
    def of(cls, references: Iterable[str]) -> "CodeBundle":
        references = list(references)
        for reference in references:
            user_code.import_place(reference)  # which refuses what this user does not trust
        files = [Path(place) for place in map(user_code.place_of, references) if place.endswith(".py")]
        folders = {
            str(file): {name: (file.parent / name).read_bytes() for name in (file.name, *_imported_from(file.parent))}
            for file in files
        }
        return cls(version("dqnctl"), references, folders)

    def unpack(self, scratch: Path) -> None:
        """From now on, this process imports these copies in place of the files that a config names."""
        if (own := version("dqnctl")) != self.version:
            raise RunError(f"A node has dqnctl {own}, and this machine {self.version}. Install the same on each.")
        user_code.trust(self.references, remember=False)
        for number, (place, files) in enumerate(self.folders.items()):
            folder = scratch / f"code-{number}"
            for name, content in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            user_code.copies[place] = folder / Path(place).name


def _imported_from(folder: Path) -> Iterator[str]:
    for name, module in list(sys.modules.items()):
        stem = name.replace(".", "/")
        for file in (f"{stem}.py", f"{stem}/__init__.py"):
            if getattr(module, "__dict__", {}).get("__file__") == str(folder / file):
                yield file
