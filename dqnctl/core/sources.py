"""Finds the files that make up the user's code, and imports them as they are on the disk now.

The files are found by reading their imports, so the answer is the same in every process, whatever it has run.
"""

import ast
import hashlib
import importlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from dqnctl.errors import InputError

ENTRY_POINT = re.compile(r"([\w.]+):\w+")  # as `gymnasium.register` takes it


@dataclass(frozen=True)
class Source:
    """A file of the user's, and the folder from which its package is imported."""

    file: Path
    root: Path
    standalone: bool = False  # run like a script, rather than imported as a member of its package

    @classmethod
    def of_file(cls, file: Path) -> "Source":
        if not file.is_file():
            raise InputError(f"There is no file {file}. If it has moved, name its new place in an override.")
        depth = max([level for level, _ in _imports(file.read_bytes())] + [int(file.name == "__init__.py")])
        root = file.parents[min(depth, len(file.parents) - 1)]
        while (root / "__init__.py").is_file() and root != root.parent:
            root = root.parent
        return cls(file, root, standalone=not depth)

    @classmethod
    def of_module(cls, name: str, root: Path) -> "Source | None":
        file = _module_file(name, root)
        return cls(file, root) if file else None

    def modules(self) -> dict[str, Path]:
        """The file's module and all that it imports from beside it, directly or not, by their names."""
        found = {self._name: self.file}
        waiting = [self._name]
        while waiting:
            name = waiting.pop()
            package = name.split(".")[: None if found[name].name == "__init__.py" else -1]
            for level, target in [(0, name), *_imports(found[name].read_bytes())]:
                start = package[: len(package) - level + 1] if level else []
                for module in _with_packages(".".join(filter(None, [*start, target]))):
                    file = _module_file(module, self.root) or _module_file(module, self.file.parent)
                    if file and module not in found:
                        found[module] = file
                        waiting.append(module)
        return found

    def files(self) -> list[Path]:
        return sorted(set(self.modules().values()))

    def load(self) -> ModuleType:
        """Imports the file, anew if it or one of its modules has been edited, or has given way to a namesake."""
        _FINDER.register(self)
        folders = [*dict.fromkeys(map(str, (self.root, self.file.parent)))]
        sys.path += [x for x in folders if x not in sys.path]  # for imports whose names are computed
        return importlib.import_module(self._name)

    @property
    def _name(self) -> str:
        if self.standalone:  # named by its path, so that it shadows no package
            return "user_code_" + hashlib.sha256(bytes(self.file)).hexdigest()[:16]
        return ".".join(self.file.relative_to(self.root).with_suffix("").parts).removesuffix(".__init__")


def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def is_installed(module: str) -> bool:
    """Whether it belongs to Python or to a package that pip has copied here. No file of the user's shadows those."""
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names or package in ("dqnctl", "__main__"):
        return True
    spec = PathFinder.find_spec(package, [x for x in sys.path if x.endswith(("site-packages", "dist-packages"))])
    return bool(spec and spec.origin)


def _module_file(name: str, folder: Path) -> Path | None:
    stem = folder.joinpath(*name.split("."))
    found = next((file for file in (stem / "__init__.py", Path(f"{stem}.py")) if file.is_file()), None)
    return found if found and not is_installed(name) else None


def _with_packages(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1) if all(parts)]


@lru_cache(maxsize=1024)
def _imports(text: bytes) -> list[tuple[int, str]]:
    """Each name that may be a module that this text imports, after the number of its leading dots."""
    try:
        return [found for node in ast.walk(ast.parse(text)) for found in _imported_by(node)]
    except (SyntaxError, ValueError):  # reported if the file is ever imported
        return []


def _imported_by(node: ast.AST) -> Iterator[tuple[int, str]]:
    match node:
        case ast.Import(names):
            yield from ((0, alias.name) for alias in names)
        case ast.ImportFrom(module, names, level):
            yield from ((level, f"{module}.{alias.name}" if module else alias.name) for alias in names)
        case ast.Call(function, [ast.Constant(str(name)), *_]) if ast.unparse(function).endswith("import_module"):
            yield 0, name
        case ast.Constant(str(text)) if entry_point := ENTRY_POINT.fullmatch(text):
            yield 0, entry_point[1]


class _UncachedLoader(SourceFileLoader):
    """Python's cache of bytecode misses an edit that keeps a file's size and falls within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        try:
            return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)
        except SyntaxError as error:
            raise InputError(f"{self.path}:{error.lineno}: not valid Python: {error.msg}.") from None


class _Finder:
    """Tells Python which file each name of a user's module stands for: the one of the source that was loaded last."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[Source, str]] = {}  # each with the digest of its file

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._known or not (file := self._known[name][0].file).is_file():
            return None
        return spec_from_file_location(name, file, loader=_UncachedLoader(name, str(file)))

    def register(self, source: Source) -> None:
        wanted = {name: (Source(file, source.root), digest(file)) for name, file in source.modules().items()}
        if stale := [name for name, entry in wanted.items() if self._is_stale(name, *entry)]:
            # A module holds on to what it has imported, so all others of the same folders go too.
            roots = {source.root, *(self._known[name][0].root for name in stale if name in self._known)}
            for name in [*wanted, *(name for name, (other, _) in self._known.items() if other.root in roots)]:
                self._known.pop(name, None)
                for module in _with_packages(name):
                    sys.modules.pop(module, None)
        self._known |= wanted
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def _is_stale(self, name: str, source: Source, content: str) -> bool:
        if name in self._known:
            return (self._known[name][0].file, self._known[name][1]) != (source.file, content)
        loaded_from = getattr(sys.modules.get(name), "__file__", None)
        return loaded_from is not None and Path(loaded_from).resolve() != source.file.resolve()


_FINDER = _Finder()
