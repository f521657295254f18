"""Works out the code and the history of runs of formats 1 and 2, from what they left in their folders."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from dqnctl.checkpointing.header import Header, read_header
from dqnctl.config.fields import flat, scope_of
from dqnctl.config.identity import Identity, named_files
from dqnctl.config.migrations import FORMAT_VERSION
from dqnctl.config.scopes import Defines
from dqnctl.core.folder import BEST, CHECKPOINT, LAST, folder_of
from dqnctl.errors import InputError
from dqnctl.loggers.manifest import calls_in, read_manifest


def with_history(path: Path, header: Header) -> Header:
    """The header of this file, as today's format would have written it."""
    if header.format >= FORMAT_VERSION:
        return header
    folder = path.parent if path.name in (BEST, LAST) else folder_of(path)
    calls = [call for call in calls_in(read_manifest(folder) if folder else {}) if call.get("step", 0) <= header.step]
    code = header.code or (calls[-1].get("code", {}) if calls else {})
    return replace(header, format=FORMAT_VERSION, code=code, history=_history(calls, header))


def history_in(folder: Path, manifest: dict[str, Any]) -> list[str]:
    if "history" in manifest:
        return manifest["history"]
    checkpoint = None
    with suppress(InputError):
        checkpoint = read_header(folder / CHECKPOINT)
    return _history(calls_in(manifest), checkpoint)


def _history(calls: list[dict[str, Any]], header: Header | None) -> list[str]:
    """Those formats did not note when a setting changed, nor whose weights a warm start began with."""
    history = []
    if calls and not calls[0].get("step") and (arguments := _arguments_of_load(calls[0])):
        weights = next((argument for argument in arguments if not argument.startswith("-")), "weights")
        history.append(f"warm start from {Path(weights).name}")
    if header and header.train_state:
        changed = _changed_since(header.train_state.asked, header)
    else:
        given = [text for call in calls if call.get("step") for text in _arguments_of_load(call)]
        changed = [text.partition("=")[0] for text in given if "=" in text and not text.startswith("-")]
    kept = [key for key in dict.fromkeys(changed) if key != "run.steps" and scope_of(key).defines != Defines.EXECUTION]
    history += [f"{key} changed in mid-run" for key in kept]
    for before, after in pairwise(calls):
        if files := named_files(before.get("code", {}), after.get("code", {}).values()):
            history.append(f"the code was {files} until step {after.get('step', 0):,}")
    return history


def _changed_since(asked: dict[str, Any], header: Header) -> list[str]:
    resolved = {key for key, value in flat(asked) if value == "auto"}
    return [key for key in Identity.of(asked).changed_settings(header.identity()) if key not in resolved]


def _arguments_of_load(call: dict[str, Any]) -> list[str]:
    command = call.get("command", [])
    return command[2:] if command[1:2] in (["load"], ["resume"]) else []
