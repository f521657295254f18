"""The JSON in the metadata of each of our safetensors files. Reading it needs no torch."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import safetensors
import xxhash
from pydantic import Field, TypeAdapter

from dqnctl.config.identity import Identity
from dqnctl.config.migrations import FORMAT_VERSION, migrated
from dqnctl.core.evaluation import Evaluation
from dqnctl.core.spaces import Spaces
from dqnctl.core.verdict import Verdict
from dqnctl.errors import InputError

PlainName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


@dataclass
class TrainState:
    """All of a run's state that is not a tensor."""

    asked: dict[str, Any]  # the config that the run was started with, before anything was resolved
    auto: list[str]  # keys of `run` that each machine resolves for itself
    first_format: int = 2  # of the dqnctl that started the run
    previous_step: int = 0
    updates: int = 0
    episodes: int = 0
    seconds: float = 0.0
    recent_returns: list[float] = field(default_factory=list)
    first_return: float | None = None  # the mean of the first episodes
    logged_step: int = 0
    logged_updates: int = 0
    table_rows: dict[str, int] = field(default_factory=dict)
    evaluated_step: int | None = None
    evaluation: Evaluation | None = None
    verdict: Verdict | None = None  # if the run has come to its end here
    # What each env was last reset from; None if they cannot be replayed.
    reset_states: Annotated[list[int | dict[str, Any]] | None, Field(alias="origins")] = None
    scores: list[float] = field(default_factory=list)  # of the episodes in progress
    global_generators: list[Any] = field(default_factory=list)


@dataclass
class Header:
    step: int
    config: dict[str, Any]
    spaces: Spaces
    mean: float | None = None  # of the evaluation that made these weights a run's best
    train_state: Annotated[TrainState | None, Field(alias="standing")] = None  # None for weights alone
    statistics: list[dict[str, Any]] = field(default_factory=list)  # of the normalising wrappers
    pieces: dict[str, PlainName] = field(default_factory=dict)  # tensors that lie in files of their own, beside this
    checksums: dict[str, str] = field(default_factory=dict)  # of every tensor
    code: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each of the user's files
    history: list[str] = field(default_factory=list)  # a warm start, and changes in mid-run
    format: int = FORMAT_VERSION

    def of_weights(self) -> "Header":
        return replace(self, train_state=None, pieces={}, checksums={})

    def identity(self) -> Identity:
        return Identity.of(self.config, self.code, self.history)

    def metadata(self) -> dict[str, str]:
        text = json.dumps(_HEADER.dump_python(self, by_alias=True), default=lambda array: array.tolist())
        return {"dqnctl": text, "checksum": checksum(text.encode())}


_HEADER = TypeAdapter(Header)


def checksum(content: Any) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def damaged(path: Path, reason: object) -> InputError:
    return InputError(f"{path} is not a whole dqnctl file ({reason}).")


def read_header(path: Path) -> Header:
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
        values = json.loads(metadata["dqnctl"])
        if values["format"] > FORMAT_VERSION:
            raise InputError(f"{path} has format {values['format']}, from a newer dqnctl. Upgrade to open it.")
        has_checksums = values["format"] > 1 or "checksum" in metadata
        if has_checksums and metadata["checksum"] != checksum(metadata["dqnctl"].encode()):
            raise damaged(path, "its header has been altered")
        header = _HEADER.validate_python(values)
        asked = header.train_state.asked if header.train_state else None
        header.config = migrated(header.config, header.format, asked)
        if header.train_state and asked and header.format < FORMAT_VERSION:
            header.train_state.asked, header.code = migrated(asked, header.format, asked), values["standing"]["code"]
        return header
    except InputError:
        raise
    except KeyError as error:
        raise damaged(path, f"its header lacks {error}") from None
    except (safetensors.SafetensorError, OSError, TypeError, ValueError, RecursionError) as error:
        raise damaged(path, str(error).partition("\n")[0]) from None


def size_on_disk(path: Path, header: Header) -> int:
    try:
        return sum(file.stat().st_size for file in [path, *map(path.with_name, header.pieces.values())])
    except OSError as error:
        raise damaged(path, error) from None
