"""Limits and devices, with stand-ins for those that this machine lacks."""

import multiprocessing
import os
import signal
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch

import dqnctl
from dqnctl.backends.torch_settings import seed_generators, torch_settings
from dqnctl.config.presets import load_preset
from dqnctl.core import machine
from dqnctl.experiments.groups import train_group
from dqnctl.planning.hardware import choose_device

MIB = 2**20
GPU = torch.device("cuda", 1)


@pytest.fixture
def cgroups(monkeypatch):
    """Puts this process into made-up cgroups, on a large machine."""
    monkeypatch.setattr(machine, "MEMBERSHIPS", Path("memberships"))
    monkeypatch.setattr(machine, "CGROUPS", Path("cgroups"))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**40))
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)

    def join(memberships, files):
        Path("memberships").write_text(memberships)
        for name, content in files.items():
            Path("cgroups", name).parent.mkdir(parents=True, exist_ok=True)
            Path("cgroups", name).write_text(f"{content}\n")

    return join


def test_limits_come_from_any_ancestor_in_cgroup_v2(cgroups):
    files = {
        "slurm/job/memory.max": 1000 * MIB,
        "slurm/job/memory.current": 700 * MIB,
        "slurm/job/memory.stat": f"anon {400 * MIB}\ninactive_file {200 * MIB}\nactive_file {100 * MIB}",
        "slurm/job/step/memory.max": "max",
        "slurm/job/step/cpu.max": "max 100000",
        "slurm/cpu.max": "250000 100000",
        "slurm/other/memory.max": MIB,
    }
    cgroups("0::/slurm/job/step\n", files)
    assert (machine.usable_memory(), machine.usable_cores()) == (600 * MIB, 3)


@pytest.mark.parametrize("seen", ["docker/abc", "."])
def test_limits_come_from_cgroup_v1_too(cgroups, seen):
    files = {
        f"memory/{seen}/memory.limit_in_bytes": 1000 * MIB,
        f"memory/{seen}/memory.usage_in_bytes": 300 * MIB,
        f"memory/{seen}/memory.stat": f"inactive_file {50 * MIB}\ntotal_inactive_file {100 * MIB}",
        f"cpu,cpuacct/{seen}/cpu.cfs_quota_us": 400000,
        f"cpu,cpuacct/{seen}/cpu.cfs_period_us": 100000,
        "cpu,cpuacct/docker/cpu.cfs_quota_us": -1,
        "cpu,cpuacct/docker/cpu.cfs_period_us": 100000,
    }
    cgroups("5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n0::/\n", files)
    assert (machine.usable_memory(), machine.usable_cores()) == (800 * MIB, 4)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="needs a limit on the address space")
def test_the_address_space_limits_this_process_alone(cgroups):
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 1000 * MIB, before[1]))
    try:
        assert machine.usable_memory() == pytest.approx(1000 * MIB, abs=50 * MIB) and machine.free_memory() == 2**40
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)


@pytest.mark.parametrize(
    ("capabilities", "chosen"),
    [([(6, 1)], "cpu"), ([(7, 0)], "cpu"), ([(7, 0), (8, 9)], "cuda:1"), ([(7, 5)], "cuda:0"), ([(13, 0)], "cuda:0")],
)
def test_a_gpu_without_kernels_is_passed_over_or_refused(capabilities, chosen, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_86", "sm_120", "compute_120"])
    assert str(choose_device(load_preset("cartpole", ["run.device=auto"]).config)) == chosen
    if chosen != "cuda:0":
        with pytest.raises(dqnctl.InputError, match="no kernels for cuda, a Tesla"):
            choose_device(load_preset("cartpole", ["run.device=cuda"]).config)


@pytest.fixture
def gpu_generator(monkeypatch):
    """Lets `torch_settings` be entered for a GPU, whose generator's state is one number."""
    generator = {GPU: 123}
    monkeypatch.setattr(torch.cuda, "device", lambda _: torch.no_grad())
    monkeypatch.setattr(torch.cuda, "get_rng_state", generator.get)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, device: generator.update({device: state}))
    monkeypatch.setattr(torch.cuda, "manual_seed", lambda seed: generator.update({GPU: seed}))
    monkeypatch.setattr(os, "environ", {})
    return generator


def test_a_gpu_is_seeded_and_deterministic_and_the_callers_generator_comes_back(gpu_generator):
    with torch_settings(GPU, 1):
        seed_generators(GPU, 7)
        assert gpu_generator[GPU] == torch.initial_seed() == 7 and torch.backends.cudnn.deterministic
        assert os.environ["CUBLAS_WORKSPACE_CONFIG"] == ":4096:2"
    assert gpu_generator[GPU] == 123 and not torch.backends.cudnn.deterministic


@contextmanager
def precision(operation, value):
    before, operation.fp32_precision = operation.fp32_precision, value
    try:
        yield
    finally:
        operation.fp32_precision = before


def test_float32_is_not_tf32(gpu_generator):
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    with precision(matmul, "tf32"):
        with torch_settings(GPU, 1):
            assert "tf32" not in [x.fp32_precision for x in (matmul, cudnn.conv, cudnn.rnn)] and not cudnn.allow_tf32
        assert [x.fp32_precision for x in (matmul, cudnn.conv, cudnn.rnn)] == ["tf32"] * 3 and cudnn.allow_tf32


def test_a_callers_precision_is_no_obstacle_and_comes_back(train, request):
    cudnn, mkldnn = torch.backends.cudnn, torch.backends.mkldnn
    with precision(cudnn.conv, "ieee"), precision(mkldnn.matmul, "bf16"):
        assert dqnctl.evaluate(dqnctl.load(train("CartPole-v1", "run.steps=60").run, ["run.device=cpu"])).returns
        with torch_settings(torch.device("cpu"), 1):
            assert mkldnn.matmul.fp32_precision == "ieee"
        request.getfixturevalue("gpu_generator")
        with torch_settings(GPU, 1):
            assert cudnn.rnn.fp32_precision == "ieee"
        assert [x.fp32_precision for x in (cudnn.conv, cudnn.rnn, mkldnn.matmul)] == ["ieee", "tf32", "bf16"]


def test_a_group_saves_on_ctrl_c_where_terminate_would_kill(monkeypatch):
    class CtrlC(dqnctl.Watcher):
        def tracked(self, running, done, total):
            if running:
                signal.raise_signal(signal.SIGINT)

    process = multiprocessing.process.BaseProcess
    monkeypatch.setattr(process, "terminate", process.kill)  # as on Windows
    group = train_group("maze-sarsa", ["run.steps=1e8"], [0], out="group", watcher=CtrlC())
    assert group.stopped_by == "SIGINT" and dqnctl.info("group/seed-0")["step"] == group.jobs[0].result.steps > 0
