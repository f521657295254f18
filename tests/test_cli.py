import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import zipfile
from functools import partial
from pathlib import Path

import pytest
from helpers import ROOT, cli, shrunk
from PIL import Image, ImageSequence

import dqnctl
from dqnctl.config.presets import built_in
from dqnctl.planning.plan import plan_run

QUICK = ["run.steps=1500", "eval.episodes=2"]


def test_train_eval_and_animate_find_the_newest_run_without_a_display():
    cli("train", "cartpole", *QUICK)
    done = cli("train", ROOT / "presets/cartpole.yaml", *QUICK, "--seed", 1, "--json")
    trained = json.loads(done.stdout)
    keys = {"run", "steps", "updates", "episodes", "seconds", "steps_per_second", "eval", "best", "stopped_by"}
    keys |= {"verdict"}
    assert set(trained) == keys and trained["stopped_by"] == "steps" and "\x1b" not in done.stderr

    done = cli("eval", "eval.epsilon=0.5", "--episodes", 3, "--json")
    scored = json.loads(done.stdout)
    assert set(scored) == {"returns", "lengths", "mean", "std", "cut_short", "info"} and len(scored["returns"]) == 3
    assert f"{trained['run']}/best.safetensors, from step {trained['best']['step']:,}" in done.stderr
    assert f"{scored['mean']:.2f}" in cli("evaluate", trained["run"], "eval.epsilon=0.5", "--episodes", 3).stdout

    headless = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    recorded = json.loads(cli("animate", "eval.epsilon=0.5", "--json", env=headless).stdout)
    assert recorded["returns"] == scored["returns"][:1]
    with Image.open(recorded["out"]) as gif:
        assert len({frame.convert("RGB").tobytes() for frame in ImageSequence.Iterator(gif)}) > 5
    assert "exists" in cli("animate", "--out", recorded["out"], status=2).stderr


@pytest.mark.parametrize("name", built_in())
def test_every_preset_trains_as_it_is_printed(name):
    Path("printed.yaml").write_text(cli("presets", name).stdout)
    assert plan_run("printed.yaml").values() == plan_run(name).values()
    result = dqnctl.train("printed.yaml", shrunk(name))
    assert result.updates > 0 and dqnctl.load(result.run).step == result.best.step


def test_presets_are_listed():
    assert [line.split()[0] for line in cli("presets").stdout.splitlines()] == list(built_in())


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--help"], 0, "Usage"),
        (["train", "cartpole", "learner.gama=1"], 2, "Did you mean learner.gamma?"),
        (["train", "dqn-paper", "run.steps=10"], 2, "before its first update"),
        (["train", "presets/cartpole.yaml"], 2, "Did you mean cartpole?"),
        (["train"], 2, "name a preset"),
        (["eval"], 2, "no run under runs/"),
        (["eval", "[red]\x1b[2J"], 2, r"no file or folder [red]\x1b[2J."),
    ],
)
def test_help_and_mistakes_are_answered_without_torch(arguments, status, message):
    Path("torch.py").write_text("raise ImportError('torch was imported')")  # found first by `python -m`
    done = cli(*arguments, status=status)
    assert message in done.stdout + done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_and_prints_the_command_that_goes_on(number):
    command = ["train", "cartpole", "run.steps=1e9", "run.compile=false", "eval.every=1500", "--out", "run", "--json"]
    with subprocess.Popen(
        [sys.executable, "-m", "dqnctl", *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if "Evaluation" in line)
        process.send_signal(number)
        messages, result = process.stderr.read(), json.load(process.stdout)
    assert (process.returncode, result["stopped_by"]) == (128 + number, number.name)
    assert dqnctl.load("run/last.safetensors").step == result["steps"] >= 1500
    assert "dqnctl load run" in messages and dqnctl.info("run")["step"] == result["steps"]


def test_a_terminal_gets_the_live_display():
    terminal = os.environ | {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "FORCE_COLOR": "1", "TERM": "xterm"}
    shown = cli("train", "cartpole", *QUICK, env=terminal).stderr
    assert all(word in shown for word in ("━", "left", "return", "loss", "epsilon", "steps/s"))


def test_the_wheel_works_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall("site")
    # Without `site`, Python does not follow the editable install back to the checkout.
    installed = os.environ | {"PYTHONPATH": os.pathsep.join(["site", sysconfig.get_path("purelib")])}
    for arguments in (["train", "cartpole", *QUICK], ["eval"], ["animate", "--out", "play.gif"]):
        subprocess.run([sys.executable, "-S", "-m", "dqnctl", *arguments], env=installed, check=True)
    assert Path("play.gif").stat().st_size > 1000


UNRULY = """
import atexit, ctypes, os, sys, toys

atexit.register(print, "at exit")

class Unruly(toys.OneState):
    def __init__(self, exits_at=None):
        super().__init__(ends_after=200)
        self.exits_at = exits_at

    def step(self, action):
        if self.age == self.exits_at:
            sys.exit()
        if not self.age:
            print("from Python")
            os.write(1, b"to the descriptor")
            ctypes.CDLL(None).printf(b"buffered by C")
        return super().step(action)
"""


@pytest.fixture
def unruly():
    Path("unruly.py").write_text(UNRULY)
    shutil.copy(ROOT / "tests/toys.py", ".")
    return ["train", "cartpole", *shrunk("cartpole"), "--env", "unruly.py:Unruly", "--out", "run", "--json"]


def test_standard_output_is_the_json_alone_and_a_warning_comes_once(unruly):
    done = cli(*unruly, "env.workers=1")
    assert json.loads(done.stdout)["steps"] == 240 and "buffered by C" in done.stderr
    Path("unruly.py").write_text(UNRULY + "# edited\n")
    for command in (["eval", "run"], ["load", "run", "run.steps=250", "env.workers=0"]):
        done = cli(*command, "--json")
        assert json.loads(done.stdout) and done.stderr.count("py has changed") == 1 and "RunWarning" not in done.stderr


def test_an_env_that_exits_is_a_failure_with_a_checkpoint(unruly):
    done = cli(*unruly, "env.kwargs.exits_at=20", status=1)
    assert "called sys.exit()" in done.stderr and "dqnctl load run" in done.stderr and dqnctl.info("run")["step"] == 60


@pytest.mark.parametrize("module", ["typer", "gymnasium"])
def test_ctrl_c_during_an_import_leaves_no_traceback(module):
    Path(f"{module}.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\n")
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits ignoring it
    command = [sys.executable, "-m", "dqnctl", "train", "cartpole"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=heeding)
    assert done.returncode in (130, -signal.SIGINT) and "Traceback" not in done.stderr
