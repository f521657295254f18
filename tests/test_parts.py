"""Loss terms, target rules, heads, samplers, transforms and callbacks of the user's own, and the examples of them."""

import ast
import shutil
from pathlib import Path

import custom_parts
import pytest
import torch
from helpers import (
    ROOT,
    interrupted,
    last_agent,
    make_loop,
    replay_traces,
    run_loop,
    same_state,
    schedule,
    shrunk,
    table,
)

import dqnctl
from dqnctl import InputError, RunError, parts

EXAMPLES, MINE = ROOT / "examples", ROOT / "tests/custom_parts.py"
METRICS = {
    "expected_sarsa": "next_value",
    "reward_prediction": "reward_loss",
    "resets": "weight_size_at_reset",
    "recent_sampler": "sample_age",
    "mlflow_logger": "loss",
}
RANDOM_PLAY = "run.steps=1500 env.max_episode_steps=5 policy.epsilon=1 " + schedule(
    "learner.optimizer.lr", 0.02, 0, 1500
)


def entry(key, name, kwargs="{}", file=MINE):
    return f"{key}=[{{type: '{file}:{name}', kwargs: {kwargs}}}]"


@pytest.mark.parametrize("name", METRICS)
def test_an_example_is_short_and_imports_only_public_names(name):
    source = (EXAMPLES / f"{name}.py").read_text()
    ours = [
        node
        for node in ast.walk(ast.parse(source))
        if "import" in (text := ast.unparse(node))[:40] and "dqnctl" in text[:12]
    ]
    assert len(source.splitlines()) < 60 and [node.module for node in ours] == ["dqnctl.parts"]
    assert {alias.name for alias in ours[0].names} <= set(parts.__all__)


@pytest.mark.parametrize("name", METRICS)
def test_an_example_trains_logs_its_metric_and_resumes_exactly(name):
    preset = EXAMPLES / f"{name}.yaml"
    overrides = [*shrunk(preset), "run.log_every=50"]
    if name == "resets":
        overrides.append(entry("run.callbacks", "ResetLastLayers", "{every: 70, until: 999}", EXAMPLES / "resets.py"))
    whole = dqnctl.train(preset, overrides, "whole")
    interrupted(preset, overrides, "split", 150)
    split = dqnctl.resume("split")
    logged = [[row[METRICS[name]] for row in table(result, "metrics")] for result in (whole, split)]
    assert same_state("whole", "split") and logged[0] == logged[1] and any(logged[0])
    if name == "mlflow_logger":
        from mlflow import MlflowClient

        client = MlflowClient("sqlite:///mlruns/mlflow.db")
        history = client.get_metric_history(Path("split/mlflow-run.txt").read_text(), "loss")
        assert [metric.value for metric in history] == [loss for loss in logged[0] if loss is not None]
    else:
        plain = dqnctl.train("dqn-cartpole", shrunk("dqn-cartpole"), "plain")
        assert (last_agent(plain).q_values([0] * 4) != last_agent(whole).q_values([0] * 4)).all()


@pytest.mark.parametrize("name", ["expected_sarsa", "reward_prediction", "recent_sampler"])
def test_a_hot_example_takes_the_fast_path_and_gives_what_eager_code_gives(name, monkeypatch):
    replay_traces(monkeypatch)
    settings = "memory.warmup=40 memory.capacity=200 run."
    eager, graphed, traced = (
        run_loop(make_loop(EXAMPLES / f"{name}.yaml", settings + how), 400)
        for how in ("eager=true", "compile=false", "compile=true")
    )
    assert graphed.updater.fast.call._steps and traced.updater.fast.backends[0] == "compiled"
    torch.testing.assert_close([eager.state()] * 2, [graphed.state(), traced.state()], rtol=0, atol=0)


def test_expected_sarsa_learns_the_values_of_its_policy(train):
    rule = [f"learner.target_rule={EXAMPLES}/expected_sarsa.py:ExpectedSarsa", "learner.target_rule.kwargs.epsilon=0.4"]
    # The policy earns 0.8 a step, which is worth 8 at a gamma of 0.9.
    assert last_agent(train("OneState-v0", RANDOM_PLAY, *rule)).q_values([1]) == pytest.approx([8.2, 7.2], abs=0.1)


def test_a_terms_parameters_are_trained(train):
    term = entry("learner.terms", "RewardPrediction", "{weight: 1}", EXAMPLES / "reward_prediction.py")
    result = train("OneState-v0", "run.log_every=100 network.hidden=[] learner.n_step=1 learner.target=soft", term)
    first, last = (row["reward_loss"] for row in table(result, "metrics"))
    assert last < 0.01 * first


def test_the_recent_sampler_favours_recent_steps():
    memory = run_loop(
        make_loop(EXAMPLES / "recent_sampler.yaml", "memory.capacity=800 memory.warmup=5000"), 2000
    ).parts.memory
    memory.prepare()
    memory.sample(torch.rand(9999, dtype=torch.float64, generator=torch.Generator().manual_seed(0)))
    assert memory.sampler.take_metrics()["sample_age"] == pytest.approx(len(memory) / 3, rel=0.05)


def test_a_head_and_a_transform_learn_resume_export_and_reach_the_plots(train):
    settings = [
        f"network.head={MINE}:Twins",
        entry("learner.transforms", "Jitter", "{bonus: 1}"),
        "run.tensorboard=true",
    ]
    result = train("OneState-v0", f"{RANDOM_PLAY} learner.n_step=1 memory.type=proportional memory.alpha=0", *settings)
    agent = last_agent(result)
    assert agent.q_values([1]) == pytest.approx([20, 19], abs=0.4) and (agent.network.head.gain != 1).any()
    interrupted(result.run / "config.yaml", [], "split", 1000)
    assert same_state(result.run, dqnctl.resume("split").run)
    dqnctl.save(result.run, "agent.onnx")
    dqnctl.plot(result.run, "plot.svg")
    assert "twin_gap" in Path("plot.svg").read_text()
    assert b"train/twin_gap" in next(result.run.glob("tensorboard/*")).read_bytes()


def test_a_callback_hears_of_each_event_once(train):
    custom_parts.Recorder.heard.clear()
    train("OneState-v0", "run.log_every=200", "run.callbacks=[custom_parts:Recorder]")
    assert custom_parts.Recorder.heard == [
        *[("start", "run0", 200), ("step", 100), ("step", 200)],
        *[("log", 200, True), ("evaluation", 200, [20]), ("end",)],
    ]


def test_parts_run_eagerly_unless_they_are_hot():
    assert make_loop("cartpole", f"learner.terms=[{MINE}:Peeking]").updater.fast.backends == []


def test_a_part_is_imported_only_if_it_is_trusted_and_is_found_again_after_a_move(train):
    shutil.copy(MINE, "mine.py")
    run = train("OneState-v0", "learner.terms=[mine.py:Peeking]").run
    assert dqnctl.info(run)["code"] == [f"{Path.cwd()}/mine.py:Peeking"]
    Path("mine.py").rename("moved.py")
    assert dqnctl.evaluate(dqnctl.load(run), 1).lengths == [20]  # playing needs no loss term
    assert dqnctl.resume(run, ["learner.terms=[moved.py:Peeking]", "run.steps=210"]).steps == 210


@pytest.mark.parametrize(
    ("setting", "error", "message"),
    [
        (f"learner.terms=[{MINE}:Averaging]", RunError, r"one loss for each transition, shaped \[32, 1\]"),
        (f"learner.terms=[{MINE}:Undeclared]", RunError, "List that in its class"),
        (f"learner.terms=[{MINE}:Jitter]", InputError, "subclass of dqnctl's LossTerm"),
        (f"learner.transforms=[{MINE}:Jitter]", InputError, "Cannot make Jitter"),
        (f"learner.target_rule={MINE}:Flat", RunError, "must give a Target"),
        (f"memory.type={MINE}:Straying", RunError, "not among `valid.positions`"),
        (f"run.callbacks=[{MINE}:Clashing]", InputError, "already has a column loss"),
    ],
)
def test_mistakes_are_named(train, setting, error, message):
    with pytest.raises(error, match=message):
        train("CartPole-v1", setting)
