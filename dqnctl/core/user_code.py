"""Imports the user's own code, named as `package.module:Name` or `file.py:Name`.

A checkpoint can name code too, and must never make it run. So only what this user has named before is imported.
"""

import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any, TypeVar

from platformdirs import user_state_path

from dqnctl.core.sources import Source, digest, is_installed
from dqnctl.errors import InputError, RunError, did_you_mean

T = TypeVar("T")

LIBRARIES = {"torch", "numpy", "gymnasium", "ale_py", "PIL", "pydantic", "safetensors", "yaml", "rich"}

_trusted_here: set[str] = set()
copies: dict[str, Source] = {}  # imported in place of the code that a config names, where that lies on another machine


def place_of(reference: str) -> str:
    """The module or file that a name lies in; empty for a plain name."""
    return reference.rpartition(":")[0]


def trust_file() -> Path:
    return user_state_path("dqnctl") / "trusted.txt"


def trust(references: Iterable[str], remember: bool) -> None:
    """Allows this code in this process or, with `remember`, from now on."""
    names = {name for reference in references if place_of(reference) for name in _trust_names(reference)}
    _trusted_here.update(names)
    if remember and (new := names - _remembered()):
        with suppress(OSError):  # a read-only home costs only a --trust-code later
            trust_file().parent.mkdir(parents=True, exist_ok=True)
            with trust_file().open("a", encoding="utf-8") as file:
                file.writelines(f"{name}\n" for name in sorted(new))


def trusted_here() -> list[str]:
    """For `trust` in a process that works for this one."""
    return [name for name in _trusted_here if place_of(name) in _trusted_here]


def local_source(place: str) -> Source | None:
    """A file, or a module in the current folder. Another machine needs a copy of those."""
    if place in copies:
        return copies[place]
    if place.endswith(".py"):
        return Source.of_file(Path(place))
    return Source.of_module(place, Path.cwd())


def import_place(reference: str) -> ModuleType:
    place = place_of(reference)
    _require_trust(_trust_names(reference)[0], f"run the code in {place}")
    if source := local_source(place) or source_on_path(place):
        try:
            return source.load()
        except SystemExit:
            raise InputError(
                f'{place} exits as it is imported. Move its script below `if __name__ == "__main__":`.'
            ) from None
    try:
        return importlib.import_module(place)
    except ModuleNotFoundError as error:
        raise InputError(
            f"Cannot import {place}: {error}. Install it, run dqnctl from the folder that holds it, or name a file as "
            "in my_env.py:Name."
        ) from None


def import_class(reference: str, base: type[T]) -> type[T]:
    """Never just any callable, which a forged checkpoint could make do anything."""
    found = _import_member(reference)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{reference} must be a subclass of {base.__module__.partition('.')[0]}'s {base.__name__}.")
    return found


def import_function(reference: str) -> Callable[..., Any]:
    """A function can do anything, so it must be trusted by its full name, and not only by its module."""
    _require_trust(_trust_names(reference)[1], f"call {reference}")
    if not callable(found := _import_member(reference)):
        raise InputError(f"{reference} must be a function, not a {type(found).__name__}.")
    return found


def construct(kind: Callable[..., T], /, *arguments: Any, **named: Any) -> T:
    try:
        inspect.signature(kind).bind(*arguments, **named)
    except TypeError as error:
        raise InputError(f"Cannot make {kind.__name__}: {error}.") from None
    return kind(*arguments, **named)


def their_traceback(error: BaseException) -> TracebackType | None:
    """From where we last handed over to code that is neither ours nor a library of ours, if we did."""
    entry, theirs = error.__traceback__, None
    while entry:
        package = entry.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        if package == "dqnctl":
            theirs = None
        elif theirs is None and package not in LIBRARIES and package not in sys.stdlib_module_names:
            theirs = entry
        entry = entry.tb_next
    return theirs


def explained(error: Exception) -> str:
    """For another process to show: our own message, or else a traceback from where the user's code begins."""
    if isinstance(error, InputError | RunError):
        return str(error)
    return "".join(
        traceback.format_exception(type(error), error, their_traceback(error) or error.__traceback__)
    ).rstrip()


def fingerprints(references: Iterable[str]) -> dict[str, str]:
    """The SHA-256 of each place that is named, and of each of the user's files that those import, by its path."""
    found: dict[str, str] = {}
    for reference in references:
        place, module = place_of(reference), import_place(reference)
        if source := local_source(place) or source_on_path(place):
            found |= {place if file == source.file else str(file): digest(file) for file in source.files()}
        elif file := getattr(module, "__file__", None):
            found[place] = digest(Path(file))
    return found


def _import_member(reference: str) -> Any:
    module, name = import_place(reference), reference.rpartition(":")[2]
    if (found := getattr(module, name, None)) is None:
        raise InputError(f"{place_of(reference)} has no {name}.{did_you_mean(name, dir(module))}")
    return found


def _trust_names(reference: str) -> tuple[str, str]:
    """Its place and its full name. A module in the current folder goes by its path: others may hold a namesake."""
    place, _, name = reference.rpartition(":")
    if not place.endswith(".py") and (source := Source.of_module(place, Path.cwd())):
        place = str(source.file)
    return place, f"{place}:{name}"


def _require_trust(name: str, deed: str) -> None:
    if name not in _trusted_here and name not in _remembered():
        raise InputError(
            f"This checkpoint would {deed}, which you have never named. If you trust it, pass --trust-code."
        )


def source_on_path(module: str) -> Source | None:
    """A module of the user's that Python finds by itself, as through PYTHONPATH or an editable install."""
    package = module.partition(".")[0]
    if not package or is_installed(package):
        return None
    with suppress(ValueError):  # a module that was made by hand has no spec
        if spec := find_spec(package):
            paths = spec.submodule_search_locations or filter(None, [spec.origin])
            return next(filter(None, (Source.of_module(module, Path(path).parent) for path in paths)), None)
    return None


def _remembered() -> set[str]:
    try:
        return set(trust_file().read_text(encoding="utf-8", errors="replace").splitlines())
    except OSError:
        return set()
