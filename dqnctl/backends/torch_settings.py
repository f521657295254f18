"""Torch's process-wide settings, and what a device can do."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch


@contextmanager
def torch_settings(device: torch.device, threads: int) -> Iterator[None]:
    """Sets torch's process-wide switches, and then puts them and the random generators back."""
    gpus = [device] if device.type == "cuda" else []
    _keep_freed_memory()
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        if gpus:  # torch's docs ask for this to make cuDNN's LSTM deterministic
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:2")
            stack.enter_context(torch.cuda.device(device))
        stack.enter_context(torch.random.fork_rng(gpus))
        for backend, name, value in _switches(device):
            stack.callback(setattr, backend, name, getattr(backend, name))
            setattr(backend, name, value)
        yield


def seed_generators(device: torch.device, seed: int) -> None:
    """Within `torch_settings`, seeds the generators that the user's modules draw from, as dropout does."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def has_kernels(gpu: int) -> bool:
    """Machine code runs within its major compute capability, and PTX (`compute_`) on every later GPU too."""
    if torch.version.hip:
        return True
    major, minor = torch.cuda.get_device_capability(gpu)
    return any(
        int(built) <= 10 * major + minor and (kind == "compute" or int(built) // 10 == major)
        for kind, built in re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    )


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.cpu._is_avx512_bf16_supported()


def _switches(device: torch.device) -> Iterator[tuple[Any, str, object]]:
    """Set one by one, since `cudnn.flags` turns TF32 on, and raises once a caller has set an `fp32_precision`."""
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    operations = [mkldnn.matmul, mkldnn.conv, mkldnn.rnn]
    if device.type == "cuda":
        yield from [(cudnn, "enabled", True), (cudnn, "benchmark", False), (cudnn, "deterministic", True)]
        with suppress(RuntimeError):  # torch's compiler still reads this older switch, which must agree with the new
            if cudnn.allow_tf32:
                yield cudnn, "allow_tf32", False
        operations = [backends.cuda.matmul, cudnn.conv, cudnn.rnn]
    for operation in operations:
        if operation.fp32_precision not in ("none", "ieee"):
            yield operation, "fp32_precision", "ieee"


def _keep_freed_memory() -> None:
    """By default glibc returns each update's large tensors to the system, and the next one faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 512 << 20)
        mallopt(mmap_threshold, 32 << 20)
