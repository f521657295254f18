import json
import pkgutil
import re
import signal
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest
from helpers import last_agent, make_loop, run_loop, same_weights, table

import dqnctl
from dqnctl import InputError, RunError

CARTPOLE = "CartPole-v1"


def test_the_run_folder(train, with_curves):
    result = train(CARTPOLE, "run.steps=300 eval.every=100 run.log_every=50 run.device=auto")
    names = {
        "config.yaml",
        "run.json",
        "state",
        "curves.png",
        "episodes.csv",
        "evals.csv",
        "metrics.csv",
        "best.safetensors",
        "last.safetensors",
    }
    assert {path.name for path in result.run.iterdir()} == names
    assert re.findall(r"(\w+): auto", (result.run / "config.yaml").read_text()) == ["checkpoint_every", "device"]
    assert json.loads((result.run / "run.json").read_text())["versions"]["torch"] == version("torch")
    episodes, evals, metrics = (table(result, name) for name in ("episodes", "evals", "metrics"))
    assert len(episodes) == result.episodes and episodes[-1]["step"] == sum(row["length"] for row in episodes)
    assert [(row["step"], row["updates"]) for row in metrics] == [(step, step - 50) for step in range(50, 301, 50)]
    assert metrics[0]["loss"] is None and metrics[-1]["loss"] > 0
    best = max(evals, key=lambda row: (row["mean"], row["step"]))
    assert result.best == (best["step"], best["mean"])
    assert (dqnctl.load(result.run).step, last_agent(result).step) == (best["step"], 300)


def test_a_seed_repeats_and_shares_nothing_with_its_neighbour(train):
    first, again, other = (train("GlobalDice-v0", f"env.max_episode_steps=5 run.seed={seed}") for seed in (0, 0, 1))
    assert same_weights(first, again) and not same_weights(first, other)
    first, again, other = (train(CARTPOLE, f"env.streams=4 run.seed={seed}") for seed in (0, 0, 1))
    assert same_weights(first, again) and not same_weights(first, other)


def test_neighbouring_seeds_share_no_episode():
    starts = [
        run_loop(make_loop("cartpole", f"env.streams=4 run.seed={seed}"), 0).collector.envs.rows for seed in (0, 1)
    ]
    assert len({row["input0"].tobytes() for rows in starts for row in rows}) == 8


def test_the_saved_config_repeats_the_run(train):
    first = train(CARTPOLE, "run.seed=3")
    assert same_weights(first, dqnctl.train(first.run / "config.yaml"))


@pytest.mark.parametrize("env", [CARTPOLE, "GlobalDice-v0"])
def test_evaluating_does_not_disturb_training(train, env):
    assert same_weights(train(env, "eval.every=30 eval.epsilon=0.5"), train(env, "eval.episodes=0"))


@pytest.mark.parametrize("streams", [1, 3, 4])
def test_intervals_count_steps_over_all_streams(train, streams):
    schedule = "policy.epsilon.start=1 policy.epsilon.end=0.2 policy.epsilon.steps=8000"
    result = train(CARTPOLE, f"run.steps=8000 eval.every=2000 learner.train_every=500 env.streams={streams} {schedule}")
    assert [row["step"] // 10 for row in table(result, "evals")] == [200, 400, 600, 800]
    for row in table(result, "metrics"):
        assert row["epsilon"] == pytest.approx(max(0.2, 1 - row["step"] / 10_000))


def test_a_run_stops_on_a_return_or_on_time(train):
    result = train("OneState-v0", "run.steps=1e9 eval.every=100 run.stop_at_return=20")
    assert (result.stopped_by, result.eval.mean) == ("return", 20)
    result = train("OneState-v0", "run.steps=1e9 run.time_limit=0.2")
    assert result.stopped_by == "time" and result.eval is not None


def test_without_evaluations_a_folder_means_its_last_weights(train):
    result = train(CARTPOLE, "eval.episodes=0")
    assert (result.eval, result.best, dqnctl.load(result.run).step) == (None, None, 200)
    assert len(dqnctl.evaluate(dqnctl.load(result.run)).returns) == 10


@pytest.mark.parametrize("field", ["reward", "observation"])
def test_nan_from_the_env_stops_the_run(train, field):
    with pytest.raises(RunError, match=f"{field}.* at step 5"):
        train("Faulty-v0", f"env.kwargs.fault={field}")
    assert dqnctl.load("run0").step == 4


def test_an_exception_in_the_env_keeps_the_weights(train):
    with pytest.raises(ZeroDivisionError):
        train("Faulty-v0", "env.kwargs.fault=exception env.kwargs.at=120")
    assert dqnctl.load("run0").step == 119


def test_a_diverging_loss_stops_the_run_and_leaves_sound_weights(train):
    with pytest.raises(RunError, match=r"loss diverged .* between steps 50 and 100"):
        train(CARTPOLE, "learner.optimizer.type=sgd learner.optimizer.lr=1e6 learner.loss=mse eval.every=50")
    assert all(tensor.isfinite().all() for tensor in dqnctl.load("run0/last.safetensors").network.parameters())


@pytest.mark.parametrize(
    ("preset", "override", "message"),
    [
        ("dqn-paper", "memory.capacity=1e8", r"needs 6\d\d.\d GiB.* memory.capacity=\d+ would fit"),
        ("dqn-paper", "env.image.size=[20,20]", "too small"),
        ("cartpole", "network.hidden=[1e6,1e6]", "Shrink network.hidden"),
        ("cartpole", "run.device=cuda:99", "no device cuda:99"),
    ],
)
def test_what_cannot_work_is_refused_before_a_folder_is_made(tmp_path, preset, override, message):
    with pytest.raises(InputError, match=message):
        dqnctl.train(preset, ["memory.capacity=1000", override])
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten(train, tmp_path):
    with pytest.raises(InputError, match="already holds a run"):
        dqnctl.train("cartpole", out=train(CARTPOLE).run)
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(InputError, match=re.escape("would overwrite config.yaml")):
        dqnctl.train("cartpole", out=tmp_path)


def test_warnings_reach_python_and_the_run_folder(train):
    run = train(CARTPOLE, "env.restore=reset").run
    with pytest.warns(dqnctl.RunWarning, match="start a new episode"):
        dqnctl.resume(run, ["run.steps=210"])
    assert "start a new episode" in (run / "warnings.log").read_text()


@pytest.mark.parametrize("during", ["training.launch.preflight", "training.run.note_ending", "viz.curves.draw"])
def test_a_signal_at_the_start_or_the_end_is_neither_lost_nor_harmful(train, with_curves, monkeypatch, during):
    function = pkgutil.resolve_name(f"dqnctl.{during}")

    def swallowing(*arguments):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        return function(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="SIGINT"):
        patch.setattr(f"dqnctl.{during}", swallowing)
        train(CARTPOLE)
    if "preflight" in during:
        assert not Path("run0").exists()
    else:
        assert dqnctl.resume("run0").steps == 200 and Path("run0/curves.png").exists()
