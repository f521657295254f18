"""Files that released versions wrote, which every later one must open. Never regenerate them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, Notes

import dqnctl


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
    shutil.copytree(ROOT / "tests/stored" / name, "run")
    expected, notes = json.loads(Path("run/expected.json").read_text()), Notes()
    agent = dqnctl.load("run/last.safetensors")
    observation, _ = agent.make_env().reset(seed=0)
    assert agent.q_values(observation) == pytest.approx(expected["before"], abs=1e-4)
    dqnctl.resume("run", [f"run.steps={agent.step + 24}"], watcher=notes)
    assert dqnctl.load("run/last.safetensors").q_values(observation) == pytest.approx(expected["after"], abs=1e-3)
    assert "new episode" not in notes.text and expected["after"] != pytest.approx(expected["before"], abs=2e-3)


def test_a_format_1_file_warm_starts_a_run():
    result = dqnctl.resume(
        ROOT / "tests/stored/format-1.safetensors", ["run.steps=40", "memory.warmup=20", "eval.episodes=0"]
    )
    assert result.updates > 0
