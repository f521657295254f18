"""The run folder: its files, and how one is made, locked and found. Nothing here imports torch."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from dqnctl.core.files import partial_path, remove_partials, sync, unused_path
from dqnctl.core.pinned import PinnedFolder
from dqnctl.errors import InputError

RUNS = Path("runs")
BEST, LAST, MANIFEST, CONFIG = "best.safetensors", "last.safetensors", "run.json", "config.yaml"
CHECKPOINT, PIECES, LOCK = "state/checkpoint.safetensors", "state/memory.*.safetensors", "state/lock"
EPISODES, EVALS, METRICS, VALUES = TABLES = ("episodes.csv", "evals.csv", "metrics.csv", "values.csv")
GROUP, STUDY = "group.json", "study.db"  # mark folders of many runs
CURVES, WARNINGS = "curves.png", "warnings.log"
EVALUATIONS = "evaluations"  # a folder, with a file for each `eval --name`
EARLIER_BEST = "state/best.safetensors"  # as of the checkpoint, while there are better weights that are newer


class Destination(NamedTuple):
    name: str  # for a new folder under runs/
    out: Path | None
    in_place: PinnedFolder | None = None  # `out`, if it holds the checkpoint to go on from and the caller has locked it
    overwrite: bool = False  # a run that is in `out` gives way


def holds_run(folder: Path) -> bool:
    return (folder / CHECKPOINT).exists() or (folder / MANIFEST).exists()


def is_group(path: str | Path) -> bool:
    return os.path.isfile(Path(path, GROUP))  # noqa: PTH113  (pathlib raises on a name that is too long)


def load_command(folder: Path) -> str:
    return f"dqnctl load {shlex.quote(str(folder))}"


def refuse_used(folder: Path, overwrite: bool = False) -> None:
    if overwrite and holds_run(folder) and not is_group(folder):
        return
    if holds_run(folder) or is_group(folder):
        raise InputError(f"{folder} already holds a run. Give another --out, or go on with `{load_command(folder)}`.")
    names = (BEST, LAST, CONFIG, CURVES, WARNINGS, EARLIER_BEST, STUDY, *TABLES)
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(f"A run in {folder} would overwrite {taken[0]}. Give another --out.")


def refuse_part_of_run(path: Path) -> None:
    """Only the run itself writes its weights and its state, whatever --overwrite says."""
    for file in (path.parent.resolve() / path.name, path.resolve()):
        is_state = file.parent.name == Path(CHECKPOINT).parent.name and holds_run(file.parent.parent)
        if is_state or (file.name.lower() in (BEST, LAST) and holds_run(file.parent)):
            raise InputError(f"{path} belongs to a run, which needs it as it is. Give another --out.")


def create(out: Path | None, name: str, fill: Callable[[Path], None], overwrite: bool = False) -> Path:
    """Makes a run's folder. A new one is filled under another name, so that it is whole from its first moment."""
    folder = out or RUNS / f"{name.replace('.', '-')}-{datetime.now():%Y%m%d-%H%M%S}"
    if out and out.is_dir():
        refuse_used(out, overwrite)  # before the lock leaves a file in it
        with locked(out):
            if overwrite and holds_run(out):
                _remove_run(out)
            refuse_used(out)
            fill(out)
        return out
    draft = partial_path(folder)
    try:
        (draft / CHECKPOINT).parent.mkdir(parents=True, exist_ok=True)
        fill(draft)
        while True:  # renaming fails on a folder that another run has just taken
            target = out or unused_path(folder)
            try:
                draft.rename(target)
                break
            except OSError:
                if out or not target.exists():
                    raise
        sync(target.parent)
        return target
    except OSError as error:
        refuse_used(folder)
        raise InputError(f"Cannot make the run folder {folder}: {error.strerror}.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def locked(folder: Path) -> Iterator[PinnedFolder]:
    """Keeps other processes out. The system releases the lock when this one dies, however it does."""
    from filelock import FileLock, Timeout

    try:
        pinned = PinnedFolder(folder)
        held = FileLock(pinned.path / LOCK, blocking=False).acquire()
    except Timeout:
        raise InputError(f"Another process is training in {folder}. Stop it first, or give another --out.") from None
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Give another --out.") from None
    with held:
        remove_partials((folder / LOCK).parent)
        for name in (BEST, LAST, CONFIG, MANIFEST, CURVES, *TABLES):
            remove_partials(folder, name)
        yield pinned


def find_weights(checkpoint: str | Path | None) -> Path:
    """A file as it is; a folder's best weights, or its last if it has none; by default the newest run's."""
    return _find(checkpoint, BEST, LAST, CHECKPOINT)


def find_state(checkpoint: str | Path | None) -> Path:
    """Likewise, but a folder means its latest state, or its last weights if it has none."""
    return _find(checkpoint, CHECKPOINT, LAST)


def folder_of(state: Path) -> Path | None:
    """The run folder that this is the checkpoint of, unless it is a lone file."""
    return state.parent.parent if state.match(CHECKPOINT) else None


def _remove_run(folder: Path) -> None:
    """Only the files that a run writes. The manifest goes last, so that what a kill leaves still counts as a run."""
    results = (BEST, LAST, "best-step-*.safetensors", CURVES, WARNINGS, *TABLES, f"{EVALUATIONS}/*.json")
    for pattern in (CHECKPOINT, PIECES, EARLIER_BEST, *results, "tensorboard/events.out.*", CONFIG, MANIFEST):
        for file in folder.glob(pattern):
            file.unlink()


def _find(checkpoint: str | Path | None, *names: str) -> Path:
    if checkpoint is None:
        if not (manifests := list(RUNS.glob(f"**/{MANIFEST}"))):
            raise InputError(f"There is no run under {RUNS}/. Name a checkpoint, or run `dqnctl train cartpole`.")
        checkpoint = max(manifests, key=lambda manifest: manifest.stat().st_mtime).parent
    path = Path(checkpoint)
    for candidate in (path, *(path / name for name in names)):
        if candidate.is_file():
            return candidate
    if is_group(path):
        raise InputError(f"{path} is a group. Name one of the runs in it.")
    raise InputError(f"{path} holds no run." if path.is_dir() else f"There is no file or folder {path}.")
