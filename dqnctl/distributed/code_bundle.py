"""Takes the user's code to another machine."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from dqnctl.core import user_code
from dqnctl.core.sources import Source
from dqnctl.errors import RunError


@dataclass(frozen=True)
class CodeBundle:
    version: str
    references: list[str]
    sources: dict[str, Source]  # by the place that is named
    files: dict[Path, bytes]  # those places, and what they import from beside them

    @classmethod
    def of(cls, references: Iterable[str]) -> "CodeBundle":
        references = list(references)
        for reference in references:
            user_code.import_place(reference)  # which refuses what this user does not trust
        places = map(user_code.place_of, references)
        sources = {place: source for place in places if (source := user_code.local_source(place))}
        files = {file: file.read_bytes() for source in sources.values() for file in source.files()}
        return cls(version("dqnctl"), references, sources, files)

    def unpack(self, scratch: Path) -> None:
        """From now on, this process imports these copies in place of the files that a config names."""
        if (installed := version("dqnctl")) != self.version:
            raise RunError(f"A node has dqnctl {installed}, and this machine {self.version}. Install the same on each.")

        def copy_of(path: Path) -> Path:
            return scratch / "code" / path.relative_to(path.anchor)

        user_code.trust(self.references, remember=False)
        for file, content in self.files.items():
            copy_of(file).parent.mkdir(parents=True, exist_ok=True)
            copy_of(file).write_bytes(content)
        for place, source in self.sources.items():
            user_code.copies[place] = replace(source, file=copy_of(source.file), root=copy_of(source.root))
