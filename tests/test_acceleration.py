"""A trace replayed for many steps must equal eager code. A value frozen at tracing would break a CUDA graph too."""

import json
import os

import pytest
import torch
from helpers import CPU, cli, interrupted, make_loop, replay_traces, run_loop, same_state, schedule, shrunk
from torch.fx.experimental.proxy_tensor import make_fx

import dqnctl
from dqnctl.backends.acceleration import CudaGraph
from dqnctl.backends.cpu_graph import CpuGraph
from dqnctl.backends.rewrites import rewrite
from dqnctl.networks.encoders import Images

SMALL = "memory.capacity=120 memory.warmup=40 learner.batch_size=8 learner.train_every=4"
SCHEDULES = schedule("learner.optimizer.lr", 1e-3, 1e-4)
WINDOWS = "memory.sequence.length=6 memory.sequence.overlap=2 memory.sequence.burn_in=3"
CASES = {
    "vectors": ("cartpole", f"{SCHEDULES} policy.epsilon.steps=200 learner.target.every=50 learner.grad_clip=1"),
    "softmax": (
        "keras-rl-cartpole",
        schedule("policy.temperature", 1, 0.1),
    ),
    "muon": ("cartpole", f"learner.optimizer=muon {SCHEDULES} network.dueling=average"),
    "masked": ("cartpole", "env.id=Taxi-v4 env.frame_stack=2 learner.optimizer.type=sgd policy.epsilon=0.5"),
    "counting": ("cartpole", "policy=thompson_beta"),
    "rainbow": ("rainbow-100k", "learner.n_step=3 run.steps=250 learner.target.every=50"),
    "recurrent": ("r2d2-small", f"env.streams=3 {WINDOWS} learner.target.every=50 network.noisy=true"),
    "r2d2": ("r2d2", f"env.streams=2 {WINDOWS} learner.target.every=50 network.lstm.units=32 run.precision=bfloat16"),
    "pixels": ("dqn-paper", "env.streams=2 policy.epsilon.steps=200 learner.target.every=50 run.precision=bfloat16"),
}
CASES = {name: (preset, f"{overrides} {SMALL}") for name, (preset, overrides) in CASES.items()} | {
    "sarsa": ("maze-sarsa", "policy=kl_ucb policy.means=rewards env.streams=2"),
    "reinforce": ("maze-reinforce", "learner.baseline=true"),
}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def loop_for(case, *devices):
    return make_loop(*CASES[case], *devices)


def assert_same_state(first, second):
    torch.testing.assert_close(run_loop(first, 250).state(), run_loop(second, 250).state(), rtol=0, atol=0)


@pytest.mark.parametrize("case", sorted(set(CASES) - {"r2d2"}))
def test_traced_equals_eager(case, monkeypatch, eager_backend):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", case != "recurrent")  # its fused LSTM cannot be traced
    eager = loop_for(case)
    replay_traces(monkeypatch)
    assert_same_state(eager, loop_for(case))


@pytest.mark.parametrize("case", sorted(set(CASES) - {"r2d2"}))
def test_a_cpu_graph_equals_eager(case, monkeypatch, request):
    monkeypatch.setattr("dqnctl.backends.cpu_graph.MAX_BYTES", 2**40)
    graphed = loop_for(case)
    request.getfixturevalue("eager_backend")
    assert_same_state(graphed, loop_for(case))
    assert graphed._update._steps


def test_a_cpu_graph_skips_python_unless_the_function_needs_it():
    total, calls = torch.zeros(2), []

    def accumulate(x):
        calls.append((x + 1).sum())  # which nothing reads
        return total.add_(torch.ones(2).mul_(x)) * torch.arange(2)

    graph = CpuGraph(accumulate)
    assert [graph(torch.full((2,), x)).tolist() for x in (1.0, 2.0, 3.0)] == [[0, 1], [0, 3], [0, 6]]
    assert calls == [4]
    branching, drawing = CpuGraph(lambda x: x if x > 0 else -x), CpuGraph(torch.rand_like)
    assert [branching(torch.tensor(x)).item() for x in (1, -2, 3)] == [1, 2, 3]
    assert len({drawing(total)[0].item() for _ in range(3)}) == 3


@pytest.mark.parametrize("case", ["masked", "rainbow"])
def test_a_storage_on_another_device_gives_the_same_run(case, monkeypatch, eager_backend):
    together = loop_for(case)
    replay_traces(monkeypatch)
    assert_same_state(together, loop_for(case, CPU, torch.device("cpu", 0)))  # which torch takes for another


@pytest.mark.parametrize(
    ("case", "overrides"),
    [
        ("vectors", "network.hidden=[512,512]"),
        ("muon", "network.hidden=[256,256]"),
        ("rainbow", "run.precision=float32"),
        ("sarsa", ""),
    ],
)
def test_compiled_stays_close_to_eager_and_repeats_exactly(case, overrides):
    preset, base = CASES[case]
    eager, compiled, again = (make_loop(preset, f"{base} {overrides}") for _ in range(3))
    compiled.accelerate(compile=True)
    again.accelerate(compile=True)
    states = [run_loop(loop, 100).state() for loop in (eager, compiled, again)]
    torch.testing.assert_close(states[0], states[1], rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(states[1], states[2], rtol=0, atol=0)


def test_rewrites_keep_a_bfloat16_update_as_it_was():
    loops = [make_loop("rainbow", f"{SMALL} run.precision=bfloat16 learner.optimizer=sgd") for _ in range(2)]
    loops[1].accelerate(compile=True)
    eager, compiled = (run_loop(loop, 48).parts.learner.totals for loop in loops)
    torch.testing.assert_close(eager, compiled, rtol=1e-2, atol=1e-3)


def test_a_dead_units_mean_stays_clear_of_denormals():
    mean, zeros, rate = torch.ones(50_000), torch.zeros(50_000), torch.tensor(0.4)
    graph = make_fx(torch.Tensor.lerp_)(mean.clone(), zeros, rate)
    rewrite(graph)
    graph.recompile()
    for _ in range(300):
        graph(mean, zeros, rate)
    assert torch.finfo().tiny < mean.min() <= mean.max() < 1e-29


@pytest.mark.parametrize(("width", "rewritten"), [(20, True), (22, False)])
def test_pixels_move_as_words_where_their_rows_allow(width, rewritten):
    encoder = Images(torch.nn.Identity(), 0, block=4)
    pixels = torch.randint(256, (3, 2, 14, width, 1), dtype=torch.uint8)
    graph = make_fx(lambda pixels: encoder(pixels, torch.float32))(pixels)
    rewrite(graph)
    graph.recompile()
    assert graph(pixels).equal(encoder(pixels, torch.float32)) and ("permuted_words" in graph.code) == rewritten


def test_without_a_compiler_the_run_goes_on(tmp_path):
    no_compiler = os.environ | {"CXX": str(tmp_path / "missing"), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    done = cli("train", "keras-rl-cartpole", "run.steps=50", "run.compile=true", "--out", "run", env=no_compiler)
    assert "without compiling" in done.stderr
    assert "compile: false" in (tmp_path / "run/config.yaml").read_text()


@needs_gpu
@pytest.mark.parametrize("ring", ["cuda:0", "cpu"])
@pytest.mark.parametrize("case", CASES)
def test_cuda_graphs_equal_eager(case, storage, monkeypatch):
    devices = torch.device("cuda:0"), torch.device(storage)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        captured = run_loop(loop_for(case, *devices), 250)
        monkeypatch.setattr(CudaGraph, "EAGER_CALLS", 10**9)
        eager = run_loop(loop_for(case, *devices), 250)
    torch.testing.assert_close(captured.state(), eager.state(), rtol=0, atol=0)


@needs_gpu
@pytest.mark.parametrize(("case", "compile"), [*((case, "false") for case in CASES), ("rainbow", "true")])
def test_a_split_run_on_a_gpu_equals_the_unbroken_one(case, compile):
    preset, overrides = CASES[case]
    overrides = (
        f"{overrides} run.device=cuda run.steps=300 run.log_every=50 eval.episodes=0 run.compile={compile}".split()
    )
    dqnctl.train(preset, overrides, "whole")
    interrupted(preset, overrides, "split", 150)
    dqnctl.resume("split")
    assert same_state("whole", "split")


@needs_gpu
def test_a_storage_too_large_for_the_card_stays_in_host_memory(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**31, 2**31))
    result = dqnctl.train("rainbow", shrunk("rainbow"))
    assert json.loads((result.run / "run.json").read_text())["hardware"]["memory_device"] == "cpu"


@needs_gpu
def test_a_run_from_a_gpu_plays_and_trains_on_a_cpu():
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    cli("train", "r2d2", *shrunk("r2d2"), "--device", "cuda", "--out", "run")
    cli("animate", "run", "--show", "q,gradcam,saliency,features")
    assert "Return" in cli("eval", "run", env=no_gpu).stdout
    assert ", cpu," in cli("load", "run", "run.steps=300", env=no_gpu).stderr
