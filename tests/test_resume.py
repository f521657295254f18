"""A run that is stopped, or killed, and then loaded ends as the unbroken one does."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, Notes, cli, interrupted, last_agent, same_state, same_weights, shrunk, table

import dqnctl
from dqnctl import InputError
from dqnctl.config.presets import built_in
from dqnctl.core.folder import locked
from dqnctl.memory import storage
from dqnctl.policies.indices import RULES

CARTPOLE = "CartPole-v1"


def assert_split_equals_unbroken(preset, overrides):
    overrides = [*overrides, "run.log_every=50"]
    whole, notes = dqnctl.train(preset, overrides, "whole"), Notes()
    assert 150 <= interrupted(preset, overrides, "split", 150).steps < whole.steps
    split = dqnctl.resume("split", watcher=notes)
    assert same_state("whole", "split") and "new episode" not in notes.text
    assert (whole.best, whole.eval, whole.episodes) == (split.best, split.eval, split.episodes)
    for name, column in [("metrics", "loss"), ("evals", "mean")]:
        assert [row[column] for row in table(whole, name)] == [row[column] for row in table(split, name)]


@pytest.mark.parametrize("preset", built_in())
def test_every_preset_resumes_exactly(preset):
    assert_split_equals_unbroken(preset, shrunk(preset))


@pytest.mark.parametrize(
    ("preset", "overrides"),
    [
        ("cartpole", "memory.type=rank memory.sort_every=70 policy=softmax"),
        ("cartpole", "env.id=Taxi-v4 memory.type=greedy env.frame_stack=2 learner.target=none"),
        ("cartpole", "env.workers=2"),
        *(("cartpole", f"policy={name}") for name in ["greedy network.noisy=true", *RULES]),
        ("rainbow-100k", "env.id=ALE/Breakout-v5 env.streams=3 env.atari.sticky=0.25 learner.n_step=2"),
    ],
)
def test_other_settings_resume_exactly(preset, overrides):
    settings = [text for text in shrunk(preset) if "target=none" not in overrides or "target" not in text]
    assert_split_equals_unbroken(preset, settings + overrides.split())


def test_a_longer_budget_goes_on_from_mid_episode_without_stretching_schedules(train):
    whole, half = train(CARTPOLE, "run.steps=400 policy.epsilon.steps=40"), train(CARTPOLE)
    assert table(half, "episodes")[-1]["step"] < 200
    assert dqnctl.resume(half.run, ["run.steps=400"]).steps == 400 and same_state(whole.run, half.run)
    assert [call["step"] for call in json.loads((half.run / "run.json").read_text())["continued"]] == [200]


def test_saving_changes_nothing(train):
    overrides = "memory.type=proportional env.streams=3 learner.train_every=8"
    often, never = (train(CARTPOLE, f"{overrides} run.checkpoint_every={every}") for every in (7, "null"))
    assert same_weights(often, never) and dqnctl.info(never.run)["holds"] == "weights"


def test_a_whole_state_goes_on_in_another_folder_or_from_one_file(train):
    settings = "policy.epsilon=0.3 eval.every=100"
    whole, half = train(CARTPOLE, f"{settings} run.steps=400"), train(CARTPOLE, settings)
    dqnctl.save(half.run, "all.safetensors", with_memory=True)
    dqnctl.resume(half.run, ["run.steps=400"], out="fork")
    assert dqnctl.info(half.run)["step"] == dqnctl.load("all.safetensors").step == 200
    shutil.rmtree(half.run)
    moved = dqnctl.resume("all.safetensors", ["run.steps=400"])
    assert same_state(whole.run, "fork") and same_state(whole.run, moved.run) and moved.best == whole.best


def test_a_learning_rate_may_change_but_not_what_the_state_depends_on(train):
    run = train(CARTPOLE).run
    before = dqnctl.load(run / "last.safetensors").q_values([0, 0, 0, 0])
    result = dqnctl.resume(run, ["learner.optimizer.lr=0", "run.steps=300"])
    assert (last_agent(result).q_values([0, 0, 0, 0]) == before).all()
    for override in ["network.hidden=[8]", "memory.capacity=999", "learner.n_step=2", "env.streams=2", "run.seed=1"]:
        with pytest.raises(InputError, match=f"{override.partition('=')[0]} cannot change"):
            dqnctl.resume(run, [override, "run.steps=400"])


def test_weights_alone_warm_start_a_new_run(train):
    first, notes = train(CARTPOLE), Notes()
    weights = first.run / "last.safetensors"
    second = dqnctl.resume(weights, ["learner.optimizer.lr=0", "memory.capacity=999"], watcher=notes)
    assert "warm-start" in notes.text and second.run != first.run and same_weights(first, second)
    with pytest.raises(InputError, match="do not fit"):
        dqnctl.resume(weights, ["network.hidden=[8]"])


@pytest.mark.parametrize(("env", "overrides"), [("Restless-v0", ""), (CARTPOLE, "env.restore=reset")])
def test_an_env_that_is_not_replayed_starts_a_new_episode(train, env, overrides):
    run, notes = train(env, f"{overrides} learner.n_step=3 env.max_episode_steps=70 memory.capacity=999").run, Notes()
    result = dqnctl.resume(run, ["run.steps=300"], watcher=notes)
    assert "1 of 1 streams start a new episode" in notes.text
    following = next(row for row in table(result, "episodes") if row["step"] > 200)
    assert following["step"] - following["length"] == 200


def test_a_broken_off_episode_is_closed_as_truncated():
    from test_storage import add_episode, memory, transitions

    replay = memory(n_step=3)
    add_episode(replay, 10, [1, 1])
    replay.break_off(0)
    add_episode(replay, 20, [100])
    assert transitions(replay) == {10: ([10], 1.5, 0.25, [12]), 11: ([11], 1, 0.5, [12])}


def test_resume_starts_continues_or_finds_done_and_refuses_a_changed_config():
    job = ["train", "cartpole", *shrunk("cartpole"), "--resume", "--out"]
    cli(*job, "whole")
    interrupted("cartpole", shrunk("cartpole"), "split", 100)
    assert "learner.gamma was 0.99 and is now 0.5" in cli(*job, "split", "learner.gamma=0.5", status=2).stderr
    finished = json.loads(cli(*job, "split", "run.time_limit=1h", "--json").stdout)
    assert same_state("whole", "split")
    Path("torch.py").write_text("raise ImportError('torch was imported')")
    again = json.loads(cli(*job, "split", "--json").stdout)
    assert all(again[key] == finished[key] for key in ("steps", "eval", "best", "stopped_by"))


def test_a_run_that_reached_its_return_is_done(train):
    run = train("OneState-v0", "run.steps=500 eval.every=100 run.stop_at_return=20").run
    assert dqnctl.resume(run).stopped_by == "return"
    assert dqnctl.resume(run, ["run.stop_at_return=null"]).steps == 500


def test_a_device_that_is_gone_is_no_obstacle(train, monkeypatch):
    from dqnctl.planning import hardware

    with monkeypatch.context() as patch:
        patch.setattr(hardware, "choose_device", lambda *_: hardware.torch.device("cpu"))
        run = train(CARTPOLE, "run.device=cuda:7").run
    assert dqnctl.resume(run, ["run.steps=210"]).steps == 210


def test_two_processes_cannot_train_in_one_folder(train):
    run = train(CARTPOLE).run
    with locked(run):
        assert "Another process is training" in cli("load", run, "run.steps=300", status=2).stderr


def test_only_changed_pieces_are_written_and_old_ones_go(train, monkeypatch):
    monkeypatch.setattr(storage, "PIECE_BYTES", 2000)
    run = train(CARTPOLE, "run.steps=400 run.checkpoint_every=20").run
    before = {file.name for file in run.glob("state/memory*")}
    dqnctl.resume(run, ["run.steps=410"])
    after = {file.name for file in run.glob("state/memory*")}
    assert len(before) == len(after) == 6 and 1 <= len(after - before) <= 2


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_kills_at_random_moments_lose_nothing():
    """KILLS=100 in the environment makes it a long test."""
    kills = int(os.environ.get("KILLS", 6))
    settings = [*shrunk("r2d2-small", steps=kills * 250), "run.checkpoint_every=20", "run.compile=false"]
    dqnctl.train("r2d2-small", settings, "whole")
    generator, mid_write = random.Random(0), 0
    for _ in range(kills):
        command = [sys.executable, ROOT / "tests/killed.py", str(generator.uniform(0, 0.1)), "r2d2-small", *settings]
        assert subprocess.run(command).returncode == -signal.SIGKILL
        mid_write += any(Path().rglob("*.partial"))
    print(f"{mid_write} of {kills} kills left a file half written")
    dqnctl.train("r2d2-small", settings, "killed", resume=True)
    assert same_state("whole", "killed") and not list(Path("killed").rglob(".*"))
    assert dqnctl.info("whole")["best"] == dqnctl.info("killed")["best"]
