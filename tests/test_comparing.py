"""Baselines, an env's info, records, and what a run says of itself."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from helpers import ROOT, Notes, interrupted, make_loop, run_loop, table
from pyarrow import parquet
from scipy import stats
from shop import Shop, order_the_demand
from typer.testing import CliRunner

import dqnctl
from dqnctl import InputError
from dqnctl.cli.app import app
from dqnctl.core.evaluation import MAX_INFO
from dqnctl.envs import register_env
from dqnctl.training.diagnosis import Diagnosis, is_rising

SHOP = f"{ROOT}/tests/shop.py:Shop"
QUICK = ["run.steps=320", "memory.warmup=64", "memory.capacity=1000", "run.compile=false", "network.hidden=[8]"]


def command(*arguments, status=0):
    done = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == status, done.stderr
    return done


def rows_of(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def test_an_env_alone_trains_in_a_folder_of_its_name_and_is_judged():
    done = command("train", "--env", SHOP, *QUICK, "--json")
    trained = json.loads(done.stdout)
    random = trained["verdict"]["random"]
    assert trained["run"].startswith("runs/Shop-") and "random play scores" in done.stderr
    assert random["difference"] == pytest.approx(trained["eval"]["mean"] - random["mean"])
    assert json.loads(command("load", trained["run"], "--json").stdout)["verdict"] == trained["verdict"]


def test_a_run_without_any_reward_says_so_and_its_values_are_left_in_peace(train, recwarn):
    result = train(SHOP, "env.kwargs.price=0 eval.episodes=4")
    said = " ".join(result.sentences())
    assert "no better than random play." in said and f"dqnctl train bootstrapped --env {SHOP}" in said
    assert not (result.run / "warnings.log").exists()


def test_random_play_is_given_up_when_it_takes_too_long(train, monkeypatch):
    monkeypatch.setattr("dqnctl.training.run.RANDOM_STEPS", 0)
    monkeypatch.setattr("dqnctl.core.evaluation.Evaluation.lengths", [1])
    assert train(SHOP, "run.steps=60").verdict.random is None


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_rise_is_told_from_noise_and_from_a_plateau(unit):
    shares = np.linspace(0.001, 1, 400)
    noise = np.random.default_rng(0).normal(0, 0.05, 400)
    assert is_rising(shares, unit * (shares + noise)) and is_rising(shares[::40], shares[::40]) is None
    assert not is_rising(shares, unit * noise) and not is_rising(shares, unit * (shares.clip(0, 0.4) + noise))


@pytest.mark.parametrize("price", [1e-6, 1e6])
def test_values_that_run_away_are_noticed_in_any_units(price):
    loop, said = make_loop(None, f"env.id={SHOP} env.kwargs.price={price} learner.gamma=0.9 {' '.join(QUICK)}"), []
    diagnosis = Diagnosis(run_loop(loop, 320), said.append)
    diagnosis.after_metrics(20 * price)
    assert not said
    diagnosis.after_metrics(200 * price)
    assert "running away" in said[0]


def test_baselines_play_the_same_episodes_and_are_compared_in_pairs(train):
    run = train(SHOP, "env.scale_observations=true").run
    rule, other = f"{ROOT}/tests/shop.py:order_the_demand", train(SHOP, "env.kwargs.price=7").run
    options = [x for name in ("random", rule, run, other) for x in ("--baseline", name)]
    scored = json.loads(command("eval", run, "--episodes", 20, *options, "--json").stdout)
    random, by_rule, itself, moved = scored["baselines"]
    assert itself["returns"] == scored["returns"] and (itself["ci_low"], itself["ci_high"]) == (0, 0)
    assert 7 * moved["mean"] == pytest.approx(dqnctl.evaluate(dqnctl.load(other), 20).mean)
    assert by_rule["info"] == {"missed": 0} and by_rule["name"] == rule and random["mean"] < by_rule["mean"]
    interval = stats.ttest_rel(scored["returns"], random["returns"]).confidence_interval()
    assert (random["ci_low"], random["ci_high"]) == pytest.approx(interval)
    assert dqnctl.evaluate(order_the_demand, 20, env=Shop).returns == by_rule["returns"]
    assert "95% interval" in command("eval", run, "--episodes", 3, "--baseline", "random").stdout


@pytest.mark.parametrize(("env", "overrides"), [(SHOP, "env.scale_observations=true"), ("GlobalDice-v0", "")])
def test_the_agent_as_a_function_scores_as_the_agent_does(train, env, overrides):
    agent = dqnctl.load(train(env, overrides).run)
    (rule,) = dqnctl.evaluate(agent, 5, 3, [lambda x, info: agent.act(x, mask=info.get("action_mask"))]).baselines
    assert (rule.ci_low, rule.ci_high) == (0, 0)


@pytest.mark.parametrize(
    ("baseline", "message"),
    [(lambda _: 3, "no action"), (lambda _: None, "no action"), (lambda _: 2, "forbids"), ("randon", "none of those")],
)
def test_a_baselines_mistakes_are_named(train, baseline, message):
    with pytest.raises(InputError, match=message):
        dqnctl.evaluate(dqnctl.load(train(SHOP, "run.steps=60").run), 4, baselines=[baseline])


def test_a_named_evaluation_is_kept_with_each_run_and_is_not_replaced_unasked():
    for seed in (0, 1):
        dqnctl.train(None, [*QUICK, f"run.seed={seed}"], f"group/seed-{seed}", env=SHOP)
    Path("group/group.json").write_text('{"format": 3, "runs": {"seed-0": {}, "seed-1": {}}}')
    printed = json.loads(command("eval", "group/seed-1", "--name", "test", "env.kwargs.days=2", "--json").stdout)
    kept = json.loads(Path("group/seed-1/evaluations/test.json").read_text())
    assert kept == printed | {"step": 320, "weights": "best.safetensors", "seed": 0, "overrides": ["env.kwargs.days=2"]}
    assert "--overwrite" in command("eval", "group", "--name", "test", status=2).stderr
    assert "--name takes" in command("eval", "group", "--name", "../x", status=2).stderr
    command("eval", "group", "--name", "test", "--overwrite")
    assert [json.loads(x.read_text())["lengths"][0] for x in Path("group").glob("*/evaluations/*")] == [6, 6]


def test_info_reaches_the_tables_also_across_a_resume():
    settings = [*QUICK, f"env.id={SHOP}", "env.streams=1", "run.log_every=12", "eval.every=160", "eval.episodes=9"]
    whole = dqnctl.train(None, settings, "whole")
    interrupted(None, settings, "split", 12)
    split = dqnctl.resume("split")
    for name in ("episodes", "evals"):
        first, second = ([row | {"seconds": 0} for row in table(x, name)] for x in (whole, split))
        assert first == second
    episodes = table(whole, "episodes")
    assert {(row["info.missed"] > 2, row["info.sold, =out"]) for row in episodes} == {(True, 1), (False, None)}
    assert table(whole, "evals")[-1]["info.missed"] == np.mean([x.info["missed"] for x in whole.eval.episodes])


def test_the_number_of_info_columns_is_capped(train):
    class Chatty(Shop):
        def step(self, action):
            *outcome, info = super().step(action)
            return *outcome, info | {str(self.np_random.random()): 1 for _ in range(9)}

    result = train(register_env(Chatty), "eval.episodes=8 eval.max_steps=6")
    assert len(table(result, "episodes")[0]) == 5 + MAX_INFO and len(result.eval.info) == MAX_INFO


def test_a_record_has_each_decision_in_the_envs_units(train, monkeypatch):
    monkeypatch.setattr("dqnctl.training.recording.CELLS_AT_ONCE", 80)
    run = train(SHOP, "env.scale_observations=true env.reward_clip=true env.kwargs.price=10 env.kwargs.unit=50").run
    told = json.loads(command("record", run, "--episodes", 40, "--out", "steps.csv", "--json").stdout)
    agent, rows = dqnctl.load(run), rows_of("steps.csv")
    evaluation, env = dqnctl.record(agent, "steps.parquet", 40), agent.make_env()
    assert told["rows"] == len(rows) == 240 and told["returns"] == dqnctl.evaluate(agent, 40).returns
    for index, (row, typed) in enumerate(zip(rows, parquet.read_table("steps.parquet").to_pylist(), strict=True)):
        assert (typed["episode"], typed["step"]) == divmod(index, 6)
        if not typed["step"]:
            observation, info = env.reset(seed=evaluation.episodes[typed["episode"]].seed)
        names = Shop.action_names
        assert [typed["obs.demand"], typed["obs.stock"]] == pytest.approx(observation, abs=1e-4)
        assert [typed[f"value.{name}"] for name in names] == pytest.approx(agent.q_values(observation), abs=1e-4)
        assert [typed[f"mask.{name}"] for name in names] == [*info["action_mask"]]
        observation, *outcome, info = env.step(typed["action"])
        assert [typed["reward"], typed["terminated"], typed["truncated"]] == outcome
        assert row.pop("action_name") == typed.pop("action_name").replace("=", "'=")
        assert (
            list(row) == list(typed) and np.float32([*row.values()]).tolist() == np.float32([*typed.values()]).tolist()
        )
    assert "exists" in command("record", run, "--out", "steps.csv", status=2).stderr
    assert "of the run" in command("record", run, "--out", run / "evals.csv", "--overwrite", status=2).stderr


def test_episodes_of_different_lengths_are_recorded_in_order_and_cuts_are_marked(train, monkeypatch):
    monkeypatch.setattr("dqnctl.training.recording.CELLS_AT_ONCE", 80)
    played = dqnctl.record(dqnctl.load(train("CartPole-v1").run, ["eval.epsilon=1"]), "steps.csv", 40)
    rows = rows_of("steps.csv")
    assert [(int(x["episode"]), int(x["step"])) for x in rows] == [
        (index, step) for index, length in enumerate(played.lengths) for step in range(length)
    ]
    assert 0 < played.cut_short == sum(x["truncated"] == "1" for x in rows) < 40


def test_a_dry_run_steps_the_env():
    class Broken(Shop):
        def step(self, action):
            raise KeyError("price")

    with pytest.raises(InputError, match="first steps with KeyError"):
        dqnctl.preflight(env=Broken)


def test_a_notebook_trains_an_instance_again_and_again(capsys):
    shop, settings = Shop(days=3), {"run": {"steps": 200, "compile": False}, "memory": {"warmup": 64}}
    dqnctl.train(settings, out="run", env=shop, watcher=Notes())
    Path("run/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="gamma"):
        dqnctl.train(settings, {"learner.gamma": 7}, "run", env=shop, overwrite=True)
    assert dqnctl.info("run")["step"] == 200
    result = dqnctl.train(settings, {"run.steps": np.int64(90)}, "run", env=shop, overwrite=True, progress=True)
    assert "\r[####################] 90/90" in capsys.readouterr().err and Path("run/notes.txt").exists()
    assert len(table(result, "episodes")) == 30 and result.eval is None
    agent = dqnctl.load("run")
    assert dqnctl.evaluate(agent, 2, baselines=["random", order_the_demand]).lengths == [3, 3]
    del gymnasium.registry[agent.config.env.id]  # as in another process
    with pytest.raises(InputError, match="another Python process"):
        dqnctl.evaluate(dqnctl.load("run"))
    assert dqnctl.evaluate(dqnctl.load("run", env=Shop(days=2)), 2).lengths == [2, 2]


def test_the_package_offers_many_runs_without_importing_what_they_need():
    code = "import dqnctl, sys; assert not {'torch', 'optuna', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert [x.__name__ for x in (dqnctl.train_group, dqnctl.report, dqnctl.tune)] == ["train_group", "report", "tune"]


def test_the_worked_example_beats_its_rule_of_thumb_and_scores_the_same_as_onnx(monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/csv_env", "example"))
    monkeypatch.syspath_prepend(Path.cwd())
    lines = [line.split()[1:] for line in Path("README.md").read_text().splitlines() if line.startswith("dqnctl ")]
    *_, scored = [json.loads(command(*line, "--json").stdout) for line in lines]
    rule, graph = (
        json.loads(Path("runs/battery/evaluations/test.json").read_text())["baselines"][1:] + scored["baselines"]
    )
    assert rule["ci_low"] > 0 and graph["returns"] == scored["returns"]
    assert len(rows_of("decisions.csv")) == 24 * 20
