"""A run folder's `run.json`, which says how the run was started and how it ended."""

import json
import platform
import sys
from contextlib import suppress
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dqnctl.config.identity import Identity
from dqnctl.config.migrations import FORMAT_VERSION
from dqnctl.core.files import write_text
from dqnctl.core.folder import MANIFEST
from dqnctl.core.machine import processor, usable_cores

PACKAGES = ("dqnctl", "torch", "gymnasium", "ale-py", "numpy")


def write_manifest(folder: Path, step: int, devices: dict[str, str], identity: Identity) -> None:
    """Describes the command that starts a run. Each that continues it is added under `continued`."""
    call: dict[str, Any] = {
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "step": step,
        "command": sys.argv,
        "versions": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
        "hardware": {"system": platform.platform(), "processor": processor(), "cores": usable_cores(), **devices},
        "code": dict(identity.code),
    }
    present = {"format": FORMAT_VERSION, "stopped_by": None, "history": identity.history}
    if earlier := read_manifest(folder):
        _store(folder, earlier | present | {"continued": [*earlier.get("continued", []), call]})
    else:
        _store(folder, present | call)


def calls_in(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    """The description of each command that has trained the run."""
    return [manifest, *manifest.get("continued", [])] if manifest else []


def note_ending(folder: Path, stopped_by: str) -> None:
    _store(folder, read_manifest(folder) | {"stopped_by": stopped_by})


def read_manifest(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):  # no state depends on it, so a broken one is simply begun anew
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    return {}


def _store(folder: Path, manifest: dict[str, Any]) -> None:
    write_text(folder / MANIFEST, json.dumps(manifest, indent=2) + "\n")
