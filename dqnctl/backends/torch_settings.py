"""Torch's process-wide settings, and the precision that a device suits."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def torch_settings(device: torch.device, threads: int) -> Iterator[None]:
    """Sets torch's process-wide switches, and puts them back."""
    threads_before = torch.get_num_threads()
    torch.set_num_threads(threads)
    _keep_freed_memory()
    try:
        with (
            torch.cuda.device(device if device.type == "cuda" else -1),
            torch.random.fork_rng(devices=[]),
            torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True),
        ):
            yield
    finally:
        torch.set_num_threads(threads_before)


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.cpu._is_avx512_bf16_supported()


def _keep_freed_memory() -> None:
    """By default glibc returns each update's large tensors to the system, and the next one faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 512 << 20)
        mallopt(mmap_threshold, 32 << 20)
