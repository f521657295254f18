"""Groups of seeds, and reports on them."""

import csv
import json
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import cli, same_state
from test_docs import blocks

import dqnctl
from dqnctl.cli.tables import as_csv, as_latex, as_text
from dqnctl.experiments import statistics
from dqnctl.experiments.groups import parse_seeds, resume_group, train_group
from dqnctl.experiments.report import report
from dqnctl.planning.plan import plan_run

QUICK = ["run.steps=1200", "eval.episodes=2", "run.threads=1"]


def test_seeds_as_people_write_them():
    assert parse_seeds("0-2, 7,1") == [0, 1, 2, 7]
    for text in ("", "4-0", "a", "1,,2", "0-99999999999"):
        with pytest.raises(dqnctl.InputError, match="written as 0-4"):
            parse_seeds(text)


def test_a_seed_is_the_same_alone_and_in_a_group_over_several_envs():
    done = cli(
        "train", "cartpole", *QUICK, "--seeds", "0,3", "--env", "CartPole-v1,Acrobot-v1", "--out", "group", "--json"
    )
    assert len(json.loads(done.stdout)["runs"]) == 4
    dqnctl.train("cartpole", [*QUICK, "run.seed=3"], "alone")
    assert same_state("alone", "group/CartPole-v1/seed-3")
    scored = json.loads(cli("eval", "group", "--episodes", 1, "--json").stdout)["runs"]
    assert [run["mean"] > 0 for run in scored] == [True, True, False, False]
    assert "already holds" in cli("train", "cartpole", "--seeds", "0", "--out", "group", status=2).stderr
    assert [group["runs"] for group in report("group")["groups"]] == [2, 2]


def test_a_run_that_fails_or_dies_does_not_stop_the_others():
    Path("moody.py").write_text(
        "import os, pathlib, toys\n"
        "class Moody(toys.OneState):\n"
        "    def step(self, action):\n"
        "        for fault in sorted(pathlib.Path().glob('fault-*')):\n"
        "            fault.unlink()\n"
        "            os._exit(3) if 'dies' in fault.name else 1 / 0\n"
        "        return super().step(action)\n"
    )
    for name in ("fault-dies", "fault-raises"):
        Path(name).touch()
    settings = [*QUICK, "env.id=moody.py:Moody", "eval.max_steps=3"]
    first = train_group("cartpole", settings, [0, 1, 2], out="group", jobs=1)
    assert "status 3" in first.jobs[0].error and "ZeroDivisionError" in first.jobs[1].error and first.jobs[2].result
    again = train_group("cartpole", settings, [0, 1, 2], out="group", resume=True)
    assert [job.result.steps for job in again.jobs] == [1200] * 3
    with pytest.raises(dqnctl.InputError, match="other settings"):
        train_group("cartpole", [*settings, "learner.gamma=0.5"], [0, 1, 2], out="group", resume=True)


def test_a_signal_saves_the_group_and_load_finishes_it():
    settings = ["run.steps=1e9", "run.compile=false", "eval.episodes=1", "--seeds", "0-2", "--jobs", "2"]
    command = [sys.executable, "-m", "dqnctl", "train", "cartpole", *settings, "--out", "group"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "seed-0" in line and "seed-1" in line)
        process.send_signal(signal.SIGTERM)
        assert "dqnctl load group" in process.stderr.read()
    assert (
        process.returncode == 143 and dqnctl.info("group/seed-1")["step"] >= 1000 and not Path("group/seed-2").exists()
    )
    finished = json.loads(cli("load", "group", "run.steps=1100", "--json").stdout)["runs"]
    assert [run["stopped_by"] for run in finished] == ["steps"] * 3


def test_the_ablation_in_the_docs_runs():
    for command in blocks("docs/experiments.md", "sh")[0].splitlines():
        done = cli(*shlex.split(command.replace("0-4", "0-1"))[1:], *QUICK * ("train" in command))
        if "report" in command:
            assert all(word in done.stdout for word in ("plain", "dueling", "learner.double", "(range)", "beats 3"))
    assert Path("ablation.png").exists()


def test_iqm_and_intervals_on_worked_numbers():
    assert statistics.iqm([100, 2, 3, 4], [5, -50, 0, 6]) == 3.5
    assert statistics.iqm([1, 2, 9]) == 4 and statistics.iqm([0, 1, 2, 6, 50]) == 3
    assert statistics.interval({"a": [3, 1, 2, 9]}) == (1, 9)
    # Of five redraws, three or more are the 1 with a probability of 5.8%, and four or more with 0.7%.
    assert statistics.interval({"a": [0, 0, 0, 0, 1]}) == pytest.approx((0, 2 / 3))
    assert statistics.interval({"a": [0] * 4, "b": [1] * 4}) == (0.5, 0.5)  # runs are redrawn within their task
    assert (
        statistics.probability_of_improvement({"a": [1, 3], "b": [9]}, {"a": [1, 2], "b": [0], "c": [0]})
        == (2.5 / 4 + 1) / 2
    )
    assert statistics.probability_of_improvement({"a": [1]}, {"b": [1]}) is None


def write_run(folder, means, overrides=""):
    Path(folder).mkdir(parents=True)
    Path(folder, "run.json").write_text("{}")
    Path(folder, "config.yaml").write_text(
        plan_run("dqn-cartpole", ["run.steps=3000", "memory.warmup=1000", *overrides.split()]).yaml()
    )
    rows = "".join(f"{1000 * index},{mean},0,0\n" for index, mean in enumerate(means, 1))
    Path(folder, "evals.csv").write_text(f"step,mean,std,seconds\n{rows}")


def test_a_report_takes_final_scores_groups_by_settings_and_keeps_names_as_text():
    for seed, final in enumerate([0, 10, 20, 60, 500]):
        write_run(f"runs/=1+1|*x*/seed-{seed}", [500, 100, final], f"run.seed={seed}")
    write_run("runs/other", [0, 0, 15], "learner.gamma=0.9")
    write_run("runs/unfinished", [500], "learner.gamma=0.9")
    found = json.loads(cli("report", "runs", "--json").stdout)
    first, second = found["groups"]
    assert (first["runs"], first["mean"], first["iqm"], first["beats"]) == (5, 118, 30, [None, 0.6])
    assert (second["settings"], second["interval"]) == ({"learner.gamma": 0.9}, "range")
    assert found["left_out"] == ["runs/unfinished"]
    assert report("runs/other", area=True)["groups"][0]["mean"] == 3.75
    assert r"=1+1\|\*x\*" in as_text(found, markdown=True)
    assert next(csv.DictReader(as_csv(found).splitlines()))["name"] == "'=1+1|*x*"


def test_latex_keeps_names_as_text():
    write_run(r"runs/[a]_50%&\input{x}--$", [0, 0, -1.5])
    lines = as_latex(report("runs")).splitlines()
    name = r"{[}a{]}\_50\%\&\textbackslash{}input\{x\}-{}-\$"
    assert rf"1 & {name} & CartPole-v1 & 3,000 & 1 & $-$1.50 & $-$1.50 & $-$1.50 to $-$1.50 (range) \\" in lines
    assert all(line.startswith(("%", "\\")) or line.endswith("\\\\") for line in lines if line)


def test_a_report_shows_the_numbers_from_info_and_scores_by_one():
    for seed, costs in enumerate([(8, "", 2), (6, 6, 6), (1, 1, "")]):
        write_run(f"runs/seed-{seed}", [], f"run.seed={seed}")
        rows = "".join(f"{1000 * index},{seed},{cost},1\n" for index, cost in enumerate(costs, 1))
        Path(f"runs/seed-{seed}/evals.csv").write_text(f"step,mean,info.cost,info.won\n{rows}")
    assert report("runs")["groups"][0]["info"] == {"won": 1}
    found = report("runs", metric="info.cost")
    assert (found["groups"][0]["mean"], found["left_out"]) == (4, ["runs/seed-2"])
    assert report("runs/seed-0", area=True, metric="info.cost")["groups"][0]["mean"] == 5
    assert "by info.cost" in as_text(found, markdown=False)
    assert next(csv.DictReader(as_csv(found).splitlines()))["info.cost"] == "4.0"
    with pytest.raises(dqnctl.InputError, match=r"Did you mean info\.cost"):
        report("runs", metric="info.cots")


def keep_evaluation(folder, mean, **others):
    kept = {"returns": [mean], "mean": mean, "step": 3000, "weights": "last.safetensors", "seed": 0, "overrides": []}
    Path(folder, "evaluations").mkdir()
    Path(folder, "evaluations/test.json").write_text(json.dumps(kept | others))


def test_a_named_evaluation_is_pooled_only_with_its_like():
    rule = {"baselines": [{"name": "rule", "mean": 15}]}
    unlike = [{"overrides": ["eval.epsilon=0.5"]}, {"seed": 1}, {"weights": "best.safetensors"}, {"returns": [1, 1]}]
    for seed, others in enumerate([rule, rule | {"overrides": ["run.device=cpu"]}, *unlike, None]):
        write_run(f"runs/seed-{seed}", [0, 0, 0], f"run.seed={seed}")
        Path(f"runs/seed-{seed}/run.json").write_text('{"stopped_by": "steps"}')
        if others:
            keep_evaluation(f"runs/seed-{seed}", 10 + 20 * seed, **others)
    found = report("runs", evaluation="test")
    first = found["groups"][0]
    assert [group["runs"] for group in found["groups"]] == [2, 1, 1, 1, 1] and found["left_out"] == ["runs/seed-6"]
    assert first["baselines"] == [{"name": "rule", "mean": 15, "difference": 5, "runs_above": 1}]
    assert (first["mean"], first["beats"][1]) == (20, None) and "eval.epsilon=0.5" in as_text(found, markdown=False)
    with pytest.raises(dqnctl.InputError, match="They have: test"):
        report("runs", evaluation="tset")


def test_an_evaluation_from_before_a_run_went_on_is_not_counted(train):
    run = train("CartPole-v1").run
    keep_evaluation(run, 7, step=200)
    assert report(run, evaluation="test")["groups"][0]["mean"] == 7
    dqnctl.resume(run, ["run.steps=210"])
    with pytest.raises(dqnctl.InputError, match="evaluate them again"):
        report(run, evaluation="test")


def test_atari_games_are_pooled_on_the_human_scale():
    write_run("games/pong", [0, 0, 14.6], "env.id=ALE/Pong-v5")
    write_run("games/pacman", [0, 0, 307.3], "env.id=ALE/MsPacman-v5")
    found = report("games")
    assert [(group["runs"], group["mean"]) for group in found["groups"]] == [(2, pytest.approx(0.5))]
    assert "DQN Zoo" in as_text(found, markdown=False)


def test_the_games_are_named_in_every_format():
    write_run("games/first", [0, 0, 1], "env.id=ALE/Pong-v5")
    write_run("games/second", [0, 0, 1], "env.id=ALE/Breakout-v5 learner.gamma=0.9")
    found = report("games")
    assert [group["envs"] for group in found["groups"]] == [["ALE/Pong-v5"], ["ALE/Breakout-v5"]]
    for text in (as_text(found, markdown=False), as_text(found, markdown=True), as_csv(found)):
        assert any("second" in line and "Breakout" in line for line in text.splitlines()[:6])


def test_a_group_adopts_no_stranger():
    quick = ["run.steps=50", "eval.max_steps=5"]
    stranger = dqnctl.train("maze-sarsa", [*quick, "learner.gamma=0.5"], "early/seed-0").run
    with pytest.raises(dqnctl.InputError, match="seed-0 already holds a run"):
        train_group("maze-sarsa", quick, [0, 1], out="early")
    assert [path.name for path in Path("early").iterdir()] == ["seed-0"]

    train_group("maze-sarsa", quick, [0], out="late")
    shutil.rmtree("late/seed-0")
    stranger.rename("late/seed-0")
    with pytest.raises(dqnctl.InputError, match=r"another run .* learner.gamma is 0.5"):
        resume_group("late")


def test_a_group_keeps_to_its_renamed_folder_and_loses_its_time_limit():
    class Renames(dqnctl.Watcher):
        def note(self, message):
            if "seed-0" in message and not Path("renamed").exists():
                Path("group").rename("renamed")

    quick = ["run.steps=50", "eval.max_steps=5"]
    train_group("maze-sarsa", [*quick, "run.time_limit=1e-9"], [0, 1], out="group", jobs=1, watcher=Renames())
    assert not Path("group").exists() and dqnctl.info("renamed/seed-1")["step"] == 0
    again = train_group("maze-sarsa", quick, [0, 1], out="renamed", jobs=1, resume=True)
    assert [job.result.steps for job in again.jobs] == [50, 50] and len(report("renamed")["groups"]) == 1


def test_a_run_without_a_checkpoint_is_not_started_anew_by_load():
    train_group("maze-sarsa", ["run.steps=50", "run.checkpoint_every=null"], [0], out="group")
    assert "only its weights" in cli("load", "group", status=1).stderr and not Path("runs").exists()
