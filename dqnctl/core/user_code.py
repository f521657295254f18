"""Imports the user's own code, named as `package.module:Name` or `file.py:Name`.

A checkpoint can name code too, and must never make it run. So only what this user has named before is imported.
"""

import hashlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType, TracebackType
from typing import Any, TypeVar

from platformdirs import user_state_path

from dqnctl.errors import InputError, RunError, did_you_mean

T = TypeVar("T")

LIBRARIES = {"torch", "numpy", "gymnasium", "ale_py", "PIL", "pydantic", "safetensors", "yaml", "rich"}

_trusted_here: set[str] = set()
copies: dict[str, Path] = {}  # imported in place of the files that a config names, where those lie on another machine


def place_of(reference: str) -> str:
    """The module or file that a name lies in; empty for a plain name."""
    return reference.rpartition(":")[0]


def trust_file() -> Path:
    return user_state_path("dqnctl") / "trusted.txt"


def trust(references: Iterable[str], remember: bool) -> None:
    """Allows this code in this process or, with `remember`, from now on."""
    places = set(filter(None, map(place_of, references)))
    _trusted_here.update(places)
    if remember and (new := places - _remembered()):
        with suppress(OSError):  # a read-only home costs only a --trust-code later
            trust_file().parent.mkdir(parents=True, exist_ok=True)
            with trust_file().open("a", encoding="utf-8") as file:
                file.writelines(f"{place}\n" for place in sorted(new))


def trusted_here() -> list[str]:
    """For `trust` in a process that works for this one."""
    return [f"{place}:" for place in _trusted_here]


def import_place(reference: str) -> ModuleType:
    place = place_of(reference)
    if place not in _trusted_here and place not in _remembered():
        raise InputError(
            f"This checkpoint would run the code in {place}, which you have never named. If you trust it, pass "
            "--trust-code."
        )
    if place.endswith(".py"):
        return _import_file(copies.get(place, Path(place)))
    try:
        return importlib.import_module(place)
    except ModuleNotFoundError as error:
        raise InputError(f"Cannot import {place}: {error}. Install it, or name a file as in my_env.py:Name.") from None


def import_class(reference: str, base: type[T]) -> type[T]:
    """Never just any callable, which a forged checkpoint could make do anything."""
    module, name = import_place(reference), reference.rpartition(":")[2]
    found = getattr(module, name, None)
    if found is None:
        raise InputError(f"{place_of(reference)} has no {name}.{did_you_mean(name, dir(module))}")
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{reference} must be a subclass of {base.__module__.partition('.')[0]}'s {base.__name__}.")
    return found


def construct(kind: type[T], /, *arguments: Any, **named: Any) -> T:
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
    """The SHA-256 of each file that these names lie in, once they have been imported."""
    modules = {place_of(reference): import_place(reference) for reference in references}
    return {place: _fingerprint(Path(module.__file__)) for place, module in modules.items() if module.__file__}


def _remembered() -> set[str]:
    try:
        return set(trust_file().read_text(encoding="utf-8", errors="replace").splitlines())
    except OSError:
        return set()


def _fingerprint(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file {path}. If it has moved, name its new place in an override.")
    # Named by place and content, so that it shadows no package, and an edited file is read again.
    name = "user_code_" + hashlib.sha256(f"{path} {_fingerprint(path)}".encode()).hexdigest()[:16]
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # for the files that it imports from beside it
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(_compiled(path), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _compiled(path: Path) -> CodeType:
    try:
        return compile(path.read_bytes(), path, "exec")
    except SyntaxError as error:
        raise InputError(f"{path}:{error.lineno}: not valid Python: {error.msg}.") from None
