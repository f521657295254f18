"""Tensors to and from safetensors files, each with a checksum."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from dqnctl.checkpointing.header import Header, checksum, damaged, read_header
from dqnctl.core.files import replacing
from dqnctl.core.tensors import State
from dqnctl.errors import InputError

THREADS = 4  # so that the disk works while tensors are checked and copied


def write_tensors(path: Path, tensors: State, header: Header | None) -> dict[str, str]:
    """Gives their checksums. Host tensors are written from where they are, without a copy."""
    # Through NumPy, each gets a storage of its own. Safetensors would take views of one buffer for duplicates.
    tensors = {name: _unshared(tensor.detach().cpu().contiguous()) for name, tensor in tensors.items()}
    checksums = {name: _checksum(tensor) for name, tensor in tensors.items()}
    metadata = header and replace(header, checksums=header.checksums | checksums).metadata()
    with replacing(path) as partial:
        partial.touch()
        usual_mode = partial.stat().st_mode
        safetensors.torch.save_file(tensors, partial, metadata or None)
        partial.chmod(usual_mode)  # safetensors makes it readable by its owner alone
    return checksums


class CheckpointReader:
    """A weights file or a checkpoint. Its tensors are mapped one by one, so that none is ever in memory twice."""

    def __init__(self, path: Path) -> None:
        self.path, self.header = path, read_header(path)
        self._file = safetensors.safe_open(path, "pt")  # held open, since a run may put another in its place
        self.names = list(self.header.checksums or self._file.keys())

    def close(self) -> None:
        """Windows cannot replace a file that is still mapped."""
        self._file.__exit__(None, None, None)

    def tensor(self, name: str, buffer: Tensor | None = None) -> Tensor:
        """A piece is read straight into `buffer`, if that is of its kind, which spares mapping and copying it."""
        piece = self.header.pieces.get(name)
        path = self.path.with_name(piece) if piece else self.path
        try:
            tensor = (safetensors.safe_open(path, "pt") if piece else self._file).get_tensor(name)
            if piece and buffer is not None and buffer.is_cpu and buffer.shape == tensor.shape:
                tensor = _read_tail(path, buffer)
        except (safetensors.SafetensorError, OSError) as error:
            raise damaged(path, error) from None
        if self.header.checksums and _checksum(tensor) != self.header.checksums[name]:
            raise damaged(path, f"{name} has been altered")
        return tensor

    def weights(self) -> State:
        prefix = "network." if self.header.train_state else ""
        return {name.removeprefix(prefix): self.tensor(name) for name in self.names if name.startswith(prefix)}

    def load_weights(self, network: nn.Module) -> None:
        try:
            network.load_state_dict(self.weights())
        except RuntimeError:
            raise InputError(
                f"The weights in {self.path} do not fit the network that the settings describe. Leave `network` and "
                "env.frame_stack as they were."
            ) from None

    def copy_into(self, live: State, edits: Mapping[str, int]) -> None:
        """Restores a state. Those of its tensors that have `edits` may be missing, if they were blank."""

        def copy(name: str) -> None:
            if name not in self.names or (tensor := self.tensor(name, live[name])).shape != live[name].shape:
                raise InputError(f"{name} in {self.path} does not fit the agent that its config describes.")
            live[name].detach().copy_(tensor)

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(copy, [name for name in live if name in self.names or name not in edits]))


def _read_tail(path: Path, buffer: Tensor) -> Tensor:
    """Fills the buffer from the end of a file, where its only tensor lies."""
    with path.open("rb") as file:
        file.seek(-buffer.nbytes, os.SEEK_END)
        file.readinto(_bytes(buffer).numpy().data)
        if hasattr(os, "posix_fadvise"):  # or the system's cache would grow by a second copy of the memory
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return buffer


def _bytes(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1).view(torch.uint8) if tensor.numel() else torch.empty(0, dtype=torch.uint8)


def _unshared(tensor: Tensor) -> Tensor:
    return torch.from_numpy(_bytes(tensor).numpy()).view(tensor.dtype).view(tensor.shape) if tensor.numel() else tensor


def _checksum(tensor: Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')}:{checksum(_bytes(tensor).numpy())}"
