"""Like runs are pooled and unlike ones are not, and the best weights belong to the run as it is now."""

import csv
import json
import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import Notes, interrupted, table

import dqnctl
from dqnctl import InputError
from dqnctl.checkpointing.header import read_header
from dqnctl.cli.tables import as_csv, as_text
from dqnctl.core.formatting import format_number
from dqnctl.experiments.report import report
from dqnctl.loggers.records import find_records, grouped
from dqnctl.viz.curves import draw

pytestmark = pytest.mark.filterwarnings("ignore::dqnctl.RunWarning")

ENV = '''
import gymnasium, numpy as np
from prices import BONUS

class Shop(gymnasium.Env):
    """Three steps. Action 1 pays, with some noise."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)

    def __init__(self, pay=1.0, noise=0.1):
        self.pay, self.noise = pay, noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        reward = self.pay * (1 + action * self.noise * self.np_random.random()) + BONUS
        return self.np_random.random(1, np.float32), reward, self.steps == 3, False, {}
'''
PRESET = """
extends: dqn-cartpole
env: {id: "shop.py:Shop", streams: 1}
network: {hidden: [4]}
memory: {capacity: 100, warmup: 10}
policy: {epsilon: 0.5}
learner: {gamma: 0.9, batch_size: 4, train_every: 2, optimizer: {lr: 0.1}}
run: {steps: 60, log_every: 10, checkpoint_every: 30, compile: false, device: cpu}
eval: {every: 10, episodes: 2}
"""


@pytest.fixture(autouse=True)
def project():
    Path("project").mkdir()
    for name, text in {"shop.py": ENV, "prices.py": "BONUS = 0\n", "p.yaml": PRESET}.items():
        Path("project", name).write_text(text)


def shop(name, overrides="", **options):
    return dqnctl.train("project/p.yaml", overrides.split(), f"runs/{name}", **options)


def pooled():
    """The names of each group's runs, which `report` and `plot` must agree on."""
    in_report = sorted(sorted(Path(run["run"]).name for run in group["scores"]) for group in report("runs")["groups"])
    in_plot = [[record.folder.name for record in group.records] for group in grouped(find_records(["runs"]))]
    assert in_report == sorted(map(sorted, in_plot))
    return in_report


def legend():
    return " ".join(text.get_text() for text in draw(grouped(find_records(["runs"])), False).legends[0].texts)


class KillAt(dqnctl.Watcher):
    """Leaves a folder as a kill after the evaluation at this step would: what is saved after that is undone."""

    def __init__(self, folder, step):
        self.folder, self.step = Path(folder), step

    def evaluated(self, step, mean):
        if step >= self.step:
            shutil.copytree(self.folder, "as killed")
            raise ProcessLookupError

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind is ProcessLookupError:
            shutil.rmtree(self.folder)
            Path("as killed").rename(self.folder)
            return True
        return False


def best_row(folder):
    rows = table(SimpleNamespace(run=Path(folder)), "evals")
    best = read_header(Path(folder, "best.safetensors"))
    return next(row for row in rows if (row["step"], row["mean"]) == (best.step, best.mean))


def test_an_override_wins_over_the_stored_arguments_for_evaluation():
    run = shop("a", "eval.env_kwargs.pay=2 eval.env_kwargs.noise=0 env.kwargs.pay=1").run
    for overrides, pay in [("", 2), ("env.kwargs.pay=3", 3), ("env.kwargs.pay=1", 1)]:
        assert dqnctl.evaluate(dqnctl.load(run, overrides.split())).mean == 3 * pay
    assert dqnctl.evaluate(dqnctl.load(run, ["env.kwargs.pay=3", "eval.env_kwargs.pay=4"])).mean == 12


@pytest.mark.parametrize("out", [None, "fork"])
@pytest.mark.parametrize("change", ["env.max_episode_steps=1", "env.kwargs.pay=0.1", "eval.max_steps=1", "the code"])
def test_the_best_weights_belong_to_the_present_task(change, out):
    first, notes = shop("a"), Notes()
    if change == "the code":
        Path("project/prices.py").write_text("BONUS = -0.9\n")
    result = dqnctl.resume(first.run, ["run.steps=90", *[change] * ("=" in change)], out, notes)
    assert result.best.step > 60 and best_row(result.run)["mean"] < 1.2 and "fallen from 3" not in notes.text
    assert dqnctl.evaluate(dqnctl.load(result.run)).mean < 1.2
    assert read_header(result.run / f"best-step-{first.best.step}.safetensors").mean == first.best.mean


def test_a_return_that_was_reached_on_another_task_does_not_end_the_run():
    run = shop("a", "run.stop_at_return=2").run
    assert dqnctl.resume(run, ["env.kwargs.pay=0.1"]).stopped_by == "steps"


@pytest.mark.parametrize("how", ["in place", "fork", "one file"])
def test_the_best_weights_of_a_discarded_stretch_give_way_to_the_checkpoints(how):
    with KillAt("runs/a", 50) as killer:
        shop("a", "env.kwargs.noise=0 run.checkpoint_every=35", watcher=killer)
    assert (best_row("runs/a")["step"], dqnctl.info("runs/a")["step"]) == (50, 35)
    start = "runs/a"
    if how == "one file":
        dqnctl.save(start, start := "all.safetensors", with_memory=True)
    result = dqnctl.resume(start, ["learner.gamma=0.5", "eval.episodes=0"], None if how == "in place" else "fork")
    assert best_row(result.run)["step"] == result.best.step == 30
    assert not (result.run / "state/best.safetensors").exists()


def test_a_runs_evaluations_share_their_episodes_and_eval_plays_others():
    result = shop("a", "learner.optimizer.lr=0 eval.epsilon=0.5 run.steps=50")
    assert [row["mean"] for row in table(result, "evals")] == [result.eval.mean] * 5
    assert dqnctl.evaluate(dqnctl.load(result.run)).mean != result.eval.mean


@pytest.mark.parametrize("file", ["shop.py", "prices.py"])
def test_runs_of_different_code_are_apart_and_eval_says_that_it_has_changed(file):
    shop("a")
    with Path("project", file).open("a") as code:
        code.write("BONUS = 1\n")
    shop("b", "run.seed=1")
    assert pooled() == [["a"], ["b"]] and file in legend()
    assert all(group["settings"]["code"].startswith(file) for group in report("runs")["groups"])
    with pytest.warns(dqnctl.RunWarning, match=f"{file} has changed"):
        dqnctl.load("runs/a")


@pytest.mark.filterwarnings("error::dqnctl.RunWarning")
def test_code_that_has_moved_is_the_same_code():
    shop("a")
    interrupted("project/p.yaml", ["run.seed=1"], "runs/b", 30)
    Path("project").rename("moved")
    dqnctl.train("moved/p.yaml", ["run.seed=1"], "runs/b", resume=True)
    dqnctl.train("moved/p.yaml", ["run.seed=2"], "runs/c")
    assert pooled() == [["a", "b", "c"]]
    Path("moved/prices.py").write_text("BONUS = 1\n")
    with pytest.raises(InputError, match=r"prices\.py has changed"):
        dqnctl.train("moved/p.yaml", [], "runs/a", resume=True)


def test_warm_starts_are_pooled_only_with_those_from_the_same_experiment():
    shop("a"), shop("b", "run.seed=1"), shop("other", "learner.gamma=0.5")
    for name in ("a", "b", "other"):
        dqnctl.resume(f"runs/{name}/best.safetensors", ["learner.gamma=0.9"], f"runs/warm {name}")
    assert pooled() == [["a", "b"], ["other"], ["warm a", "warm b"], ["warm other"]]
    assert "warm start" in legend() and "warm start" in as_text(report("runs"), markdown=False)


def test_a_change_in_mid_run_sets_a_run_apart():
    shop("real", "learner.double=true run.steps=70")
    dqnctl.resume(shop("changed", "run.seed=1").run, ["learner.double=true", "run.steps=70"])
    assert pooled() == [["changed"], ["real"]]
    assert report("runs")["groups"][0]["settings"] == {"history": "learner.double was false until step 60"}


def test_a_run_that_has_passed_its_new_budget_is_apart():
    shop("a", "run.steps=20")
    dqnctl.resume(interrupted("project/p.yaml", ["run.seed=1"], "runs/b", 50).run, ["run.steps=20"])
    assert pooled() == [["a"], ["b"]]


def test_ordinary_continuations_stay_in_their_group():
    shop("a")
    for seed in (1, 2):
        interrupted("project/p.yaml", [f"run.seed={seed}"], f"runs/{seed}", 30)
    shop("1", "run.seed=1 run.time_limit=1h run.log_every=20", resume=True)
    dqnctl.resume("runs/2", ["run.time_limit=2h", "run.threads=2"])
    dqnctl.resume(shop("3", "run.seed=3 run.steps=30").run, ["run.steps=60"])  # no schedule depends on the budget
    assert pooled() == [["1", "2", "3", "a"]]


def test_seeds_that_are_extended_or_warm_started_alike_stay_together():
    quick = ["run.steps=100", "memory.warmup=20", "env.streams=4", "eval.episodes=1", "run.compile=false"]
    results = [dqnctl.train("cartpole", [*quick, f"run.seed={seed}"], f"runs/{seed}") for seed in (0, 1, 2)]
    assert len({result.steps for result in results}) > 1
    for seed, result in enumerate(results):
        dqnctl.resume(result.run / "last.safetensors", ["run.compile=false"], f"runs/warm {seed}")
        dqnctl.resume(result.run, ["run.steps=150"])
    assert pooled() == [["0", "1", "2"], ["warm 0", "warm 1", "warm 2"]]


def test_copies_of_a_run_are_one_run():
    shop("a"), shop("again"), shop("b", "run.seed=1")
    for number in range(3):
        shutil.copytree("runs/a", f"runs/copy {number}")
    assert pooled() == [["a", "b"]] and len(report("runs")["copies"]) == 4


def test_a_time_limit_sets_a_run_apart_with_its_steps_and_does_not_stick():
    shop("a")
    assert shop("b", "run.seed=1 run.time_limit=1e-9", resume=True).steps == 0
    assert pooled() == [["a"], ["b"]] and [group["steps"] for group in report("runs")["groups"]] == [[60, 60], [0, 0]]
    assert shop("b", "run.seed=1 run.time_limit=2e-9", resume=True).stopped_by == "time"
    assert shop("b", "run.seed=1", resume=True).steps == 60 and pooled() == [["a", "b"]]


def test_a_run_that_went_on_without_evaluations_has_no_final_score():
    shop("a")
    dqnctl.resume(shop("b", "run.seed=1").run, ["run.steps=90", "eval.episodes=0"])
    assert report("runs")["left_out"] == ["runs/b"]


def test_a_score_from_episodes_that_were_cut_short_is_marked():
    shop("a"), shop("b", "eval.max_steps=2")
    found = report("runs")
    assert [row["cut_short"] for row in csv.DictReader(as_csv(found).splitlines())] == ["0", "1"]
    assert as_text(found, markdown=False).count("(1 cut short)") == 1


def test_small_returns_keep_three_digits():
    numbers = {0.004: "0.00400", -1e-6: "-1.00e-06", 0: "0.00", 0.9999: "1.00", 1234.5: "1,234.50"}
    assert {number: format_number(number) for number in numbers} == numbers
    notes = Notes()
    shop("a", "env.kwargs.pay=1e-6 env.kwargs.noise=0", watcher=notes)
    assert "3.00e-06 ±" in notes.text and "3.00e-06 to 3.00e-06" in as_text(report("runs"), markdown=False)


def test_load_allows_what_the_schema_allows():
    run = dqnctl.train("maze-reinforce", ["run.steps=60", "learner.baseline=false", "eval.max_steps=5"]).run
    assert dqnctl.resume(run, ["run.steps=90", "learner.baseline=true"]).steps == 90
    run = shop("a", "memory.type=proportional memory.sequence.length=4 memory.sequence.overlap=1").run
    assert dqnctl.resume(run, ["run.steps=70", "memory.sequence.eta=0.5"]).steps == 70
    for override in ("memory.sequence=false", "memory.sequence.length=5", "network.noisy.sigma=0.5"):
        with pytest.raises(InputError, match="cannot change"):
            dqnctl.resume(run, [override])


@pytest.mark.parametrize("seed", range(3))
def test_no_sequence_of_commands_mixes_up_runs_or_their_best_weights(seed):
    """Each run's course is tracked here too: its gamma and its pay at the start, and from each change on."""
    generator, courses = random.Random(seed), {}
    for number in range(16):
        name = generator.choice(list(courses)) if courses else None
        move = generator.choice(["train", "load", "load", "load", "copy", "fork"]) if courses else "train"
        folder = name if move == "load" else f"runs/{number}"
        start = dqnctl.info(name)["step"] if move != "train" else 0
        setting = (generator.choice([0.9, 0.9, 0.5]), generator.choice([1, 1, 0.1]))
        overrides = [
            f"learner.gamma={setting[0]}",
            f"env.kwargs.pay={setting[1]}",
            f"run.steps={start // 60 * 60 + 60}",
        ]
        if move == "copy":
            courses[shutil.copytree(name, folder)] = courses[name]
            continue
        with KillAt(folder, start + generator.choice([10, 20, 40, 999, 999])) as killer:
            if move == "train":
                dqnctl.train("project/p.yaml", [*overrides, f"run.seed={number}"], folder, killer)
            else:
                dqnctl.resume(name, overrides, folder, killer)
        earlier = courses[name] if start else ()
        courses[folder] = earlier if earlier and earlier[-1][1] == setting else (*earlier, (start, setting))

        for run, course in courses.items():
            assert best_row(run)["mean"] / course[-1][1][1] == pytest.approx(3.15, abs=0.151)
        ended = [run for run in courses if json.loads(Path(run, "run.json").read_text())["stopped_by"]]
        groups = [[run["run"] for run in group["scores"]] for group in report(ended)["groups"]] if ended else []
        kinds = [{(courses[run], dqnctl.info(run)["step"]) for run in group} for group in groups]
        assert all(len(kind) == 1 for kind in kinds) and len(set().union(*kinds)) == len(groups)
