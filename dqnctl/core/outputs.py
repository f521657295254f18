"""Checks the file that a command is asked to write."""

from pathlib import Path

from dqnctl.core import folder as folders
from dqnctl.errors import InputError


def output_path(out: str | Path, suffixes: tuple[str, ...], overwrite: bool) -> Path:
    out = Path(out)
    if out.suffix.lower() not in suffixes:
        raise InputError(f"{out} must end in {' or '.join(suffixes)}.")
    folders.refuse_part_of_run(out)
    if out.name.lower() in folders.TABLES and folders.holds_run(out.parent):
        raise InputError(f"{out} is a table of the run. Give another --out.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Give another --out, or --overwrite.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    return out
