"""`save`, `info`, damaged files, a full disk, and the rule that a checkpoint never runs code."""

import json
import resource
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, Notes, cli, table
from safetensors.torch import save_file

import dqnctl
from dqnctl import InputError
from dqnctl.checkpointing.tensors import CheckpointReader, write_tensors
from dqnctl.core import user_code
from dqnctl.distributed.mirror import Receiver, Sender
from dqnctl.planning.plan import plan_run

CARTPOLE = "CartPole-v1"


def test_save_and_info(train):
    result = train(CARTPOLE, "eval.every=100")
    cli("save", result.run, "--out", "best.safetensors")
    assert "exists" in cli("save", result.run, "--out", "best.safetensors", status=2).stderr
    weights, state = (json.loads(cli("info", path, "--json").stdout) for path in ("best.safetensors", result.run))
    assert (weights["holds"], weights["step"], weights["weights"]) == ("weights", result.best.step, 114)
    assert (state["holds"], state["updates"], state["memory_rows"]) == ("state", 150, 201 + result.episodes)
    assert weights["best"] == state["best"] == result.best._asdict()
    assert "200 of 200" in cli("info", result.run).stdout
    with pytest.raises(InputError, match="only weights"):
        dqnctl.save("best.safetensors", "all.safetensors", with_memory=True)


class Bomb:
    def __reduce__(self):
        return Path.touch, (Path("exploded"),)


def test_a_pickle_or_a_foreign_file_is_refused():
    torch.save(Bomb(), "pickle.safetensors")
    save_file({"x": torch.zeros(1)}, "foreign.safetensors")
    for name in ("pickle", "foreign"):
        with pytest.raises(InputError, match="not a whole dqnctl file"):
            dqnctl.load(f"{name}.safetensors")
    assert not Path("exploded").exists()


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != "lock"}


DAMAGE = {
    "cut": lambda content: content[:-9],
    "flipped": lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
    "edited": lambda content: content.replace(b'\\"gamma\\": 0.9', b'\\"gamma\\": 0.1').replace(b"rows0", b"rows1"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["last.safetensors", "state/checkpoint.safetensors", "state/memory*"])
def test_a_damaged_file_is_named_and_nothing_is_touched(train, pattern, damage):
    run = train(CARTPOLE).run
    (file,) = run.glob(pattern)
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    before = contents(run)
    with pytest.raises(InputError, match=f"{file.name} is not a whole dqnctl file"):
        dqnctl.resume(file if file.parent == run else run, ["run.steps=300"])
    assert contents(run) == before


def rewritten(path, **changes):
    stored = CheckpointReader(path)
    write_tensors(Path("forged.safetensors"), stored.weights(), replace(stored.header, **changes))
    return "forged.safetensors"


def test_a_newer_format_is_refused(train):
    with pytest.raises(InputError, match="format 99, from a newer dqnctl"):
        dqnctl.load(rewritten(train(CARTPOLE).run / "last.safetensors", format=99))


def test_a_full_disk_is_an_error_that_leaves_the_last_checkpoint(train):
    run = train(CARTPOLE, "memory.capacity=5000").run
    before = dqnctl.info(run)["step"]

    def limit_files():  # which fails a write as a full disk does
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "Cannot write" in cli("load", run, "run.steps=300", status=1, preexec_fn=limit_files).stderr
    assert dqnctl.info(run)["step"] == before and dqnctl.resume(run, ["run.steps=300"]).steps == 300


@pytest.fixture
def own_env(monkeypatch):
    """A run on an env in a file beside its preset, which tells each time that it is imported."""
    monkeypatch.setattr(user_code, "_trusted_here", set())
    Path("my project").mkdir()
    factory = (ROOT / "tests/toys.py").read_text().partition("\nfor toy in")[0]
    Path("my project/env.py").write_text(f"{factory}\nopen('imported', 'w').close()\n")
    Path("my project/preset.yaml").write_text("extends: cartpole\nenv: {id: 'env.py:Corridor'}\nrun: {steps: 1200}\n")
    cli("train", "my project/preset.yaml", "eval.max_steps=9", "--out", "run")
    Path("imported").unlink()
    return Path("my project/env.py")


def test_code_is_imported_only_for_a_user_who_named_it_or_says_so(own_env):
    assert "Return" in cli("eval", "run").stdout
    Path("imported").unlink()
    user_code.trust_file().unlink()  # as for another user
    for command in (["eval", "run"], ["animate", "run"], ["load", "run", "run.steps=1300"]):
        assert "--trust-code" in cli(*command, status=2).stderr
    assert "env.py:Corridor" in cli("info", "run").stdout and not Path("imported").exists()
    assert "Return" in cli("eval", "run", "--trust-code", "env.workers=1").stdout


def test_changed_code_is_reported(own_env):
    own_env.write_text(own_env.read_text() + "# edited\n")
    notes = Notes()
    dqnctl.resume("run", ["run.steps=1300"], watcher=notes)
    assert "env.py has changed" in notes.text


def test_an_agent_acts_after_its_envs_file_is_gone(own_env):
    dqnctl.save("run", "agent.safetensors")
    shutil.rmtree(own_env.parent)
    agent = dqnctl.load("agent.safetensors")
    assert agent.act(2) == np.argmax(agent.q_values(2)) == 1
    with pytest.raises(InputError, match="There is no file"):
        agent.make_env()


@pytest.mark.parametrize(("name", "message"), [("this:s", "--trust-code"), ("os:abort", "subclass of gymnasium.Env")])
def test_a_checkpoint_that_names_a_function_calls_nothing(train, name, message):
    path = train(CARTPOLE).run / "last.safetensors"
    config = CheckpointReader(path).header.config
    forged = rewritten(path, config=config | {"env": config["env"] | {"id": name}})
    with pytest.raises(InputError, match=message):
        dqnctl.evaluate(dqnctl.load(forged, trust_code=name == "os:abort"))
    assert "this" not in sys.modules


def test_printing_a_strangers_config_imports_and_trusts_nothing(own_env):
    user_code.trust_file().unlink()
    Path("printed.yaml").write_text(cli("presets", "run/config.yaml").stdout)
    assert not Path("imported").exists() and not user_code.trust_file().exists()
    assert plan_run("printed.yaml").values() == plan_run("run/config.yaml").values()


def test_no_output_replaces_a_part_of_a_run_or_its_source(train):
    run = train(CARTPOLE).run
    Path("link").symlink_to(run / "state")
    dqnctl.save(run, "all.safetensors", with_memory=True)
    before = contents(".")
    for out in [*run.rglob("*.safetensors"), "link/checkpoint.safetensors"]:
        with pytest.raises(InputError, match="belongs to a run"):
            dqnctl.save(run, out, overwrite=True)
    with pytest.raises(InputError, match="the file to save from"):
        dqnctl.save("all.safetensors", "all.safetensors", overwrite=True)
    assert contents(".") == before


def test_a_live_run_keeps_to_its_folder_when_that_is_renamed(with_curves):
    settings, successor = ["run.steps=60", "eval.every=20", "eval.max_steps=5", "run.checkpoint_every=20"], {}

    class Renames(dqnctl.Watcher):
        def evaluated(self, step, mean):
            if step == 20:
                Path("run").rename("renamed")
                dqnctl.train("maze-q-learning", settings, "run")
                successor.update(contents("run"))

    result = dqnctl.train("maze-sarsa", settings, "run", Renames())
    assert contents("run") == successor and result.run == Path("renamed").resolve()
    assert dqnctl.info("renamed")["step"] == table(result, "evals")[-1]["step"] == 60
    assert Path("renamed/curves.png").exists()


def test_a_mirror_keeps_to_its_folder_and_deletes_what_the_run_did(train):
    run, receiver = train(CARTPOLE).run, Receiver(Path("copy"))
    sender = Sender(run)

    def deliver():
        for file in sender.changes():
            receiver.add(*file)
        receiver.commit(sender.names())

    deliver()
    Path("copy").rename("renamed")
    dqnctl.resume(run, ["run.steps=210", "env.max_episode_steps=5", "eval.episodes=0"])
    deliver()
    assert not Path("copy").exists() and sorted(Sender(Path("renamed")).names()) == sorted(sender.names())


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("start", ["", "last.safetensors"])
def test_no_file_stays_mapped_once_it_is_loaded(train, start):
    """Windows could not replace it."""

    class LooksAtMaps(dqnctl.Watcher):
        def started(self, progress):
            assert str(Path.cwd()) not in Path("/proc/self/maps").read_text()

    dqnctl.resume(train(CARTPOLE).run / start, ["run.steps=210"], watcher=LooksAtMaps())
