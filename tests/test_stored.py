"""Files that released versions wrote, which every later one must open. Never regenerate them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, Notes, table

import dqnctl
from dqnctl.config import migrations
from dqnctl.config.layer import Layer, read_file
from dqnctl.config.migrations import migrated
from dqnctl.config.presets import load_preset, stack
from dqnctl.experiments.groups import members_of
from dqnctl.experiments.report import report
from dqnctl.planning.plan import plan_settings

TINY = """
env: {id: CartPole-v1}
network: {hidden: [4]}
memory: {capacity: 60, warmup: 20}
learner: {batch_size: 4}
run: {steps: 100, log_every: 50, compile: false, device: cpu}
eval: {episodes: 1, max_steps: 5}
"""  # the preset of format-2-shares, which format-2-changed continued to 150 steps with learner.double=true


def old_run(name, folder="run"):
    Path("tiny.yaml").write_text(TINY)
    return Path(shutil.copytree(ROOT / "tests/stored" / name, folder))


def test_format_1_gives_the_values_that_it_gave():
    agent = dqnctl.load(ROOT / "tests/stored/format-1.safetensors")
    image = (np.arange(84 * 84) % 251).astype(np.uint8).reshape(84, 84, 1)
    agent.act(image[::-1])
    expected = [1.65638, 1.97496, 1.65086, 1.51487, 1.84766, 1.36922]
    assert agent.q_values(image) == pytest.approx(expected, abs=1e-3)
    assert (agent.step, agent.make_env().action_space.n) == (400, 6)


@pytest.mark.parametrize("name", ["format-2-recurrent", "format-2-atari", "format-2-table"])
def test_a_format_2_run_opens_whole_and_goes_on_as_it_did(name):
    """`expected.json` has values from the release that wrote the run, before and after 24 more steps."""
    old_run(name)
    expected, notes = json.loads(Path("run/expected.json").read_text()), Notes()
    agent = dqnctl.load("run/last.safetensors")
    observation, _ = agent.make_env().reset(seed=0)
    assert agent.q_values(observation) == pytest.approx(expected["before"], abs=1e-4)
    dqnctl.resume("run", [f"run.steps={agent.step + 24}"], watcher=notes)
    later = dqnctl.load("run/last.safetensors")
    later.scaling = agent.scaling  # both values are of the observation as the earlier statistics normalised it
    assert later.q_values(observation) == pytest.approx(expected["after"], abs=1e-3)
    assert "new episode" not in notes.text and expected["after"] != pytest.approx(expected["before"], abs=2e-3)


def test_a_format_1_file_warm_starts_a_run():
    result = dqnctl.resume(
        ROOT / "tests/stored/format-1.safetensors", ["run.steps=40", "memory.warmup=20", "eval.episodes=0"]
    )
    assert result.updates > 0


@pytest.mark.parametrize("start", ["run", "run/best.safetensors", "run/config.yaml"])
def test_a_format_2_run_learns_in_added_steps(start):
    old_run("format-2-shares")
    result = (dqnctl.train if start.endswith("yaml") else dqnctl.resume)(start, ["run.steps=200"])
    (row,) = [row for row in table(result, "metrics") if row["step"] == 150]
    assert (row["lr"], row["epsilon"]) == (0.00075, 0.05)


def test_a_format_2_run_whose_learning_rate_ran_out_learns_on():
    result = dqnctl.resume(old_run("format-2-changed"), ["run.steps=300"])
    assert [row["lr"] for row in table(result, "metrics")][2:] == [0, 0.001, 0.0005, 0]
    assert [row["cut_short"] for row in table(result, "evals")] == [None, None, 1]


def test_format_2_runs_are_pooled_with_equal_new_ones_unless_they_changed_in_mid_run():
    old_run("format-2-shares", "runs/old"), old_run("format-2-changed", "runs/changed")
    dqnctl.train("runs/old/config.yaml", ["run.seed=1"], "runs/new")
    dqnctl.train("runs/changed/config.yaml", ["run.seed=1"], "runs/real")
    for _ in ("with the checkpoint", "from the commands alone"):
        changed, pooled, real = report("runs")["groups"]
        assert (changed["runs"], pooled["runs"], real["runs"], pooled["cut_short"]) == (1, 2, 1, 2)
        assert "learner.double changed in mid-run" in changed["settings"]["history"]
        shutil.rmtree("runs/changed/state", ignore_errors=True)


def test_a_setting_that_format_2_did_not_store_keeps_its_earlier_value(monkeypatch):
    """The table's run stored no `env.frame_stack`, which does not apply to it. Its policy has no `alpha`."""
    run = old_run("format-2-table")
    monkeypatch.setattr(migrations, "EARLIER_VALUES", {"env": {"frame_stack": 3}, "policy": {"alpha": 2.0}})
    Path("group.json").write_text(json.dumps({"seed-0": read_file(run / "config.yaml", False).values}))
    assert dqnctl.info(run)["config"]["env"]["frame_stack"] == members_of(Path())["seed-0"]["env"]["frame_stack"] == 3
    assert load_preset(run / "config.yaml").config.env.frame_stack == 3
    new = dqnctl.train(run / "config.yaml", ["run.seed=1"]).run
    assert [group["runs"] for group in report([run, new])["groups"]] == [2]


def test_a_requeued_format_2_run_keeps_a_default_that_has_changed(monkeypatch):
    run, today = old_run("format-2-shares"), Layer("today's defaults", {"learner": {"gamma": 0.5}}, from_user=False)
    monkeypatch.setattr("dqnctl.config.defaults.under", lambda _: [today])
    for _ in ("in format 2", "once it has gone on in today's"):
        (run / "run.json").unlink()  # so that it is not found done
        notes = Notes()
        assert dqnctl.train("tiny.yaml", [], run, notes, resume=True).steps == 100
        assert dqnctl.info(run)["config"]["learner"]["gamma"] == 0.99 and "learner.gamma=0.99" in notes.text
    with pytest.raises(dqnctl.InputError, match=r"learner.gamma was 0.99 and is now 0.5"):
        dqnctl.train("tiny.yaml", ["learner.gamma=0.5"], run, resume=True)


def test_a_format_2_run_keeps_the_screen_height_that_it_was_trained_with():
    stored = {"env": {"id": "ALE/Adventure-v5", "atari": {"sticky": 0.0}, "image": {"size": None}}}
    layers = [Layer("the run", migrated(stored, format), from_user=False) for format in (2, 3)]
    shapes = [plan_settings(stack([layer])).spaces.inputs[0].shape for layer in layers]
    assert shapes == [(210, 160, 1), (250, 160, 1)]
