"""A trace replayed for many steps must equal eager code. A value frozen at tracing would break a CUDA graph too."""

import json
import os
import sys

import pytest
import torch
from helpers import CPU, cli, interrupted, make_loop, replay_traces, run_loop, same_state, schedule, shrunk
from torch.fx.experimental.proxy_tensor import make_fx

import dqnctl
from dqnctl.backends.accelerated import Accelerated, cause_of
from dqnctl.backends.cpu_graph import CpuGraph
from dqnctl.backends.cuda_graph import CudaGraph
from dqnctl.backends.rewrites import rewrite
from dqnctl.networks.encoders import Images

SMALL = "memory.capacity=120 memory.warmup=40 learner.batch_size=8 learner.train_every=4"
SCHEDULES = schedule("learner.optimizer.lr", 1e-3, 1e-4)
WINDOWS = "memory.sequence.length=6 memory.sequence.overlap=2 memory.sequence.burn_in=3"
CASES = {
    "vectors": ("dqn-cartpole", f"{SCHEDULES} policy.epsilon.steps=200 learner.target.every=50 learner.grad_clip=1"),
    "softmax": (
        "keras-rl-cartpole",
        schedule("policy.temperature", 1, 0.1),
    ),
    "muon": ("dqn-cartpole", f"learner.optimizer=muon {SCHEDULES} network.dueling=average"),
    "repeats": (
        "cartpole",
        "env.id=Taxi-v4 policy.max_repeat=9 network.head=hl_gauss learner.optimizer.weight_decay=0.1",
    ),
    "ensemble": ("cartpole", "policy=bootstrapped network.head=ensemble network.activation=gelu"),
    "lambda": (
        "cartpole",
        "env.streams=2 memory.sequence.length=4 memory.sequence.overlap=0 learner.n_step=1 learner.td_lambda=0.5",
    ),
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


def loop_for(case, more="", *devices):
    preset, overrides = CASES[case]
    return make_loop(preset, f"{overrides} {more}", *devices)


def assert_same_state(first, second):
    torch.testing.assert_close(run_loop(first, 250).state(), run_loop(second, 250).state(), rtol=0, atol=0)


@pytest.mark.parametrize("case", sorted(set(CASES) - {"r2d2"}))
def test_traced_equals_eager(case, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", case != "recurrent")  # its fused LSTM cannot be traced
    replay_traces(monkeypatch)
    assert_same_state(loop_for(case, "run.eager=true"), loop_for(case, "run.compile=true"))


@pytest.mark.parametrize("case", sorted(set(CASES) - {"r2d2"}))
def test_a_cpu_graph_equals_eager(case, monkeypatch):
    monkeypatch.setattr("dqnctl.backends.cpu_graph.MAX_BYTES", 2**40)
    graphed = loop_for(case)
    assert_same_state(graphed, loop_for(case, "run.eager=true"))
    assert graphed.updater.fast.call._steps


@pytest.mark.parametrize(("setting", "calls"), [("run.eager=true", 52), ("run.eager=false", 2)])
def test_eager_code_runs_its_python_at_every_update(setting, calls):
    loop, seen = loop_for("vectors", setting), []
    loop.parts.learner.terms[0].register_forward_hook(lambda *_: seen.append(1))
    assert (run_loop(loop, 248).updates >= 52, min(len(seen), 52)) == (True, calls)


def test_a_missing_private_name_costs_only_speed(train, monkeypatch):
    expected = train("CartPole-v1")
    monkeypatch.delitem(sys.modules, "dqnctl.backends.cpu_graph")
    monkeypatch.delattr("torch.utils._python_dispatch.TorchDispatchMode")
    with pytest.warns(match="goes on without a graph. ImportError: .*TorchDispatchMode"):
        assert same_state(expected.run, train("CartPole-v1").run)


@pytest.mark.parametrize("fault", [lambda *_: None, lambda *_: 1 / 0], ids=["does nothing", "raises"])
def test_a_backend_that_fails_its_first_check_gives_way_and_the_config_says_so(train, monkeypatch, fault):
    monkeypatch.setattr("dqnctl.backends.inductor.traced", lambda *_, **__: fault)
    with pytest.warns(match="goes on without compiling"):
        result = train("CartPole-v1", "run.compile=true")
    assert same_state(result.run, train("CartPole-v1").run)
    assert "compile: false" in (result.run / "config.yaml").read_text()


def test_a_function_that_only_seems_traceable_runs_eagerly():
    total, counter, causes = torch.zeros(()), iter(range(1, 99)), []

    def add(x):
        return total.add_(x * next(counter))  # a graph would freeze the number

    fast = Accelerated(
        add, [total.clone()], ["graph"], CPU, lambda: {"total": total}, lambda _, why: causes.append(why)
    )
    first, second = (fast.call(torch.ones(())).item() for _ in range(2))
    assert second == 2 * first + 1 and causes == ["ArithmeticError: its first result differs from that of eager code"]


def test_a_failed_compilation_names_the_compilers_error():
    failure = RuntimeError("C++ compile error\n\nOutput:\nmain.cpp:1:10: fatal error: omp.h: No such file\nstopped")
    wrapper = RuntimeError("The backend raised:")
    wrapper.__cause__ = failure
    assert cause_of(wrapper) == "RuntimeError: main.cpp:1:10: fatal error: omp.h: No such file"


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
def test_a_storage_on_another_device_gives_the_same_run(case):
    assert_same_state(loop_for(case), loop_for(case, "", CPU, torch.device("cpu", 0)))  # which torch takes for another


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
    eager, compiled, again = (loop_for(case, f"{overrides} run.compile={on}") for on in (False, True, True))
    states = [run_loop(loop, 100).state() for loop in (eager, compiled, again)]
    torch.testing.assert_close(states[1], states[2], rtol=0, atol=0)
    # The totals add up many outputs of weights that may each be off by the tolerance below.
    torch.testing.assert_close(*(state.pop("learner.totals") for state in states[:2]), rtol=1e-3, atol=1e-2)
    torch.testing.assert_close(states[0], states[1], rtol=1e-3, atol=1e-4)


def test_compiled_code_follows_the_normalisers():
    """Some of the recipe's gradients are rounding alone, so its weights cannot be compared one by one."""
    eager, compiled = (run_loop(loop_for("masked", f"env.id=Acrobot-v1 run.compile={on}"), 160) for on in (False, True))
    torch.testing.assert_close(eager.parts.learner.totals, compiled.parts.learner.totals, rtol=1e-2, atol=0)


@pytest.mark.parametrize(
    ("precision", "expected"),
    [("float32", ["onednn_product", "plain_lerp", "_stored"]), ("bfloat16", ["transposed_product"])],
)
def test_each_rewrite_applies_to_real_layers_on_any_processor_and_changes_only_rounding(
    precision, expected, monkeypatch
):
    codes = []

    def rewritten(graph, arguments, **_):
        codes.append(graph.code)
        return graph

    monkeypatch.setattr("dqnctl.backends.inductor.standalone_compile", rewritten)
    monkeypatch.setattr("dqnctl.backends.rewrites.processor", lambda: "AMD")
    monkeypatch.setattr(torch.cpu, "_is_avx512_supported", lambda: True)
    settings = f"{SMALL} run.precision={precision} run.compile="
    eager, fast = (run_loop(make_loop("rainbow", f"{settings}{on}"), 48).parts for on in (False, True))
    assert [name for name in [*expected, "permuted_words"] if name not in codes[0]] == []
    torch.testing.assert_close(eager.learner.totals, fast.learner.totals, rtol=1e-2, atol=1e-3)
    torch.testing.assert_close(eager.weights, fast.weights, rtol=0, atol=1e-5 if precision == "float32" else 3e-4)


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
    assert "without compiling" in done.stderr and "missing" in done.stderr
    assert "compile: false" in (tmp_path / "run/config.yaml").read_text()


@needs_gpu
@pytest.mark.parametrize("storage", ["cuda:0", "cpu"])
@pytest.mark.parametrize("case", CASES)
def test_cuda_graphs_equal_eager(case, storage):
    devices = torch.device("cuda:0"), torch.device(storage)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        captured = run_loop(loop_for(case, "", *devices), 250)
        eager = run_loop(loop_for(case, "run.eager=true", *devices), 250)
    assert isinstance(captured.updater.fast.call, CudaGraph)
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
