"""A run's `state/`: one checkpoint file, and beside it the pieces of the replay memory that it names."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch

from dqnctl.checkpointing.best import best_at
from dqnctl.checkpointing.header import Header, read_header
from dqnctl.checkpointing.tensors import THREADS, CheckpointReader, write_tensors
from dqnctl.core.files import first_rows
from dqnctl.core.folder import BEST, CHECKPOINT, EARLIER_BEST, PIECES, TABLES, WARNINGS, folder_of
from dqnctl.core.tensors import State

ATTACHED = "files."  # the prefix of tensors that hold a whole file


class Checkpoints:
    """A changed piece goes into a new file, and the old one is deleted only once the new checkpoint is in place."""

    def __init__(self, latest: Header | None = None) -> None:
        self._latest = latest

    def unsaved(self, edits: Mapping[str, int]) -> list[str]:
        saved = self._latest.pieces if self._latest else {}
        return [name for name, file in _piece_files(edits).items() if saved.get(name) != file]

    def write(self, folder: Path, header: Header, state: State, edits: Mapping[str, int]) -> None:
        path, pieces, latest = folder / CHECKPOINT, _piece_files(edits), self._latest
        checksums = {name: latest.checksums[name] for name in latest.pieces} if latest else {}

        def write_piece(name: str) -> None:
            checksums.update(write_tensors(path.with_name(pieces[name]), {name: state[name]}, None))

        try:
            with ThreadPoolExecutor(THREADS) as pool:
                list(pool.map(write_piece, self.unsaved(edits)))
            rest = {name: tensor for name, tensor in state.items() if name not in edits}
            write_tensors(path, rest, replace(header, pieces=pieces, checksums=checksums))
            (folder / EARLIER_BEST).unlink(missing_ok=True)
        finally:
            if path.exists():  # whichever checkpoint is there now decides what stays
                self._adopt(read_header(path), path.parent)

    def _adopt(self, latest: Header, state: Path) -> None:
        self._latest = latest
        for file in {*state.parent.glob(PIECES)} - {state / name for name in latest.pieces.values()}:
            file.unlink(missing_ok=True)


def attachments(stored: CheckpointReader) -> dict[str, bytes]:
    """The best weights and the tables as they were at the checkpoint, and the warnings."""
    assert stored.header.train_state
    if not (folder := folder_of(stored.path)):
        names = [name for name in (BEST, WARNINGS, *TABLES) if ATTACHED + name in stored.names]
        return {name: stored.tensor(ATTACHED + name).numpy().tobytes() for name in names}
    found = {
        name: first_rows(folder / name, stored.header.train_state.table_rows.get(name, 0))
        for name in TABLES
        if (folder / name).exists()
    }
    whole = {BEST: best_at(stored.header, folder), WARNINGS: folder / WARNINGS}
    return found | {name: path.read_bytes() for name, path in whole.items() if path and path.exists()}


def write_portable(stored: CheckpointReader, header: Header, out: Path) -> None:
    """The whole state, with the best weights and the tables, in one file."""
    tensors = {name: stored.tensor(name) for name in stored.names}
    for name, content in attachments(stored).items():
        if content:
            tensors[ATTACHED + name] = torch.frombuffer(bytearray(content), dtype=torch.uint8)
    write_tensors(out, tensors, replace(header, pieces={}))


def _piece_files(edits: Mapping[str, int]) -> dict[str, str]:
    return {name: f"{name}-{count}.safetensors" for name, count in edits.items() if count}
