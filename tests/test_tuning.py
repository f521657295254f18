import json
import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from statistics import median

import optuna
import pytest
from helpers import ROOT, Notes, cli
from test_docs import blocks

import dqnctl
from dqnctl.config.schema import Tune
from dqnctl.experiments.space import Space
from dqnctl.experiments.tuning import _merit, tune
from dqnctl.experiments.worker import carry_out
from dqnctl.planning.plan import plan_run
from dqnctl.training.jobs import Reporter

PRESET = """
extends: maze-q-learning
learner: {optimizer: {lr: 0}}
run: {steps: 300}
eval: {every: 100, max_steps: 20}
tune: {sampler: grid, pruner: %s, space: {learner.optimizer.lr: [0, 0.5], learner.gamma: [0, 0.8, 0.9]}}
"""


def best_found(sampler, seed, prunes=False, sign=1):
    axes = {"x": {"low": -5.0, "high": 5.0}, "y": {"low": 1e-4, "high": 1.0, "log": True}, "z": [0, 1, 2, 3]}
    space = Space(Tune(sampler=sampler, space=axes))
    study = optuna.create_study(sampler=space.sampler(seed), direction="maximize" if sign > 0 else "minimize")
    for _ in range(60):
        trial = study.ask(space.distributions)
        x, y, z = space.values(trial.params).values()
        score = -sign * ((x - 1) ** 2 + (y**0.25 - 0.3) ** 2 * 25 + (z - 2) ** 2)
        if prunes and trial.number % 10:
            trial.report(score, 1)
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        else:
            study.tell(trial, score)
    return max(sign * trial.value for trial in study.trials)


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("sampler", ["tpe", "cmaes", "pso"])
def test_each_sampler_beats_random_search(sampler):
    found, by_chance = (median(best_found(name, seed) for seed in range(9)) for name in (sampler, "random"))
    assert found > by_chance


@pytest.mark.parametrize("sampler", ["cmaes", "pso"])
def test_our_samplers_minimize_as_they_maximize(sampler):
    assert best_found(sampler, 0, sign=-1) == best_found(sampler, 0)


def test_cma_es_learns_from_pruned_trials():
    found, by_chance = (median(best_found(name, seed, True) for seed in range(9)) for name in ("cmaes", "random"))
    assert found > by_chance / 2


def test_a_study_survives_a_kill_and_names_a_winner_that_works():
    Path("poor.yaml").write_text(PRESET % "none")
    command = ["tune", "poor.yaml", "--out", "a study?", "--jobs", "1"]
    with subprocess.Popen([sys.executable, "-m", "dqnctl", *command], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "Trial 1 " in line)
        process.kill()
        process.stderr.read()  # until its worker has gone too
    assert "other settings" in cli(*command, "run.steps=400", status=2).stderr
    done = cli(*command, "--json")
    result = json.loads(done.stdout)
    assert (result["trials"], result["pruned"], result["best_value"]) == (6, 0, 1) and "with 4 trials" in done.stderr
    assert dqnctl.train(result["best_preset"], ["run.seed=99"]).eval.mean == 1
    assert {"history.png", "importance.png"} < {path.name for path in Path("a study?").iterdir()}


@pytest.mark.parametrize("pruner", ["median", "successive_halving", "hyperband"])
def test_pruners_give_up_poor_trials(pruner):
    space = Space(Tune(pruner=pruner))
    study = optuna.create_study(study_name="any", pruner=space.pruner(evaluations=9), direction="maximize")
    pruned = []
    for score in [5] * 20 + [0] * 5 + [9]:
        trial = study.ask()
        pruned.append(any(trial.report(score, step) or trial.should_prune() for step in range(1, 9)))
        study.tell(trial, state=optuna.trial.TrialState.PRUNED) if pruned[-1] else study.tell(trial, score)
    assert sum(pruned[20:25]) >= 2 and not pruned[-1]


def test_pruning_stops_a_trial_and_spares_its_steps():
    Path("poor.yaml").write_text(PRESET % "successive_halving")
    result = tune("poor.yaml", ["run.steps=900", "eval.every=300"], jobs=1)
    assert result.pruned >= 1 and 0 < result.steps_saved < 2 / 3 and result.best_value == 1


@pytest.mark.parametrize(
    ("tuning", "message"),
    [
        ("{}", "no tune.space"),
        ("{space: {learner.gama: [1]}}", "Did you mean learner.gamma"),
        ("{space: {learner.gamma: {low: 0.5, high: 2}}}", "from 0 to 1"),
        ("{space: {learner.gamma: {low: 0, high: 1, log: true}}}", "above 0"),
        ("{space: {learner.gamma: 0.5}}", "each with a list"),
        ("{sampler: grid, space: {learner.gamma: {low: 0.5, high: 1}}}", "needs a list"),
    ],
)
def test_a_space_is_checked_before_any_trial(tuning, message):
    Path("bad.yaml").write_text(f"extends: cartpole\ntune: {tuning}")
    with pytest.raises(dqnctl.InputError, match=message):
        tune("bad.yaml")
    assert not Path("runs").exists()


def test_train_ignores_the_space():
    Path("example.yaml").write_text(blocks("docs/experiments.md", "yaml")[0])
    assert "tune" not in plan_run("example.yaml").values()


def test_of_trials_with_the_top_score_the_steadiest_comes_first():
    curves = {"lucky": (500, [20, 90]), "steady": (500, [480, 500]), "lower": (499, [500, 500])}
    trials = {
        name: optuna.create_trial(value=final, intermediate_values=dict(enumerate(curve)))
        for name, (final, curve) in curves.items()
    }
    study = optuna.create_study(direction="maximize")
    assert sorted(trials, key=lambda name: _merit(study, trials[name]), reverse=True) == ["steady", "lucky", "lower"]


class InThisProcess:
    """Stands in for the worker processes, which take seconds to start."""

    size = 1

    def __init__(self, *_):
        self.close = self.stop = lambda: None

    def start(self, job):
        self.job = job

    def listen(self, hear):
        hear(self.job, carry_out(self.job, Reporter(lambda message: hear(self.job, message), self.job)))


@pytest.fixture
def search(monkeypatch):
    """Runs a tiny study of an env that pays what a file beside it says."""
    monkeypatch.setattr("dqnctl.experiments.pool.Processes", InThisProcess)
    monkeypatch.setattr("dqnctl.experiments.tuning._Search._draw", lambda _: None)
    Path("pay.py").write_text("PAY = 0.004\n")
    Path("shop.py").write_text(
        "import pay, toys\nclass Shop(toys.OneState):\n    def __init__(self): super().__init__([pay.PAY], 1)\n"
    )
    Path("shop.yaml").write_text(
        """
        env: {id: "shop.py:Shop", streams: 1}
        network: {hidden: [4]}
        memory: {capacity: 20, warmup: 4}
        learner: {batch_size: 2}
        run: {steps: 16, compile: false, device: cpu}
        eval: {episodes: 1}
        tune: {sampler: cmaes, space: {learner.gamma: {low: 0.1, high: 0.9}}}
        """
    )

    def search(*overrides, trials=1, out="study", preset="shop.yaml", watcher=None):
        return tune(preset, overrides, trials, out, watcher=watcher)

    return search


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("taken", ["best.yaml", "history.png", "importance.png", "trials/0/notes", "finals/notes"])
def test_a_new_study_leaves_other_files_alone(search, taken):
    Path(taken).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy("shop.yaml", taken)
    with pytest.raises(dqnctl.InputError, match=f"would overwrite {Path(taken).parts[0]}"):
        search(out=".", preset="best.yaml" if taken == "best.yaml" else "shop.yaml")
    assert Path(taken).read_text() == Path("shop.yaml").read_text() and not Path("study.db").exists()


@pytest.mark.parametrize("kind", ["text", "tables", "optuna"])
def test_another_programs_database_is_left_alone(search, kind):
    Path("study").mkdir()
    if kind == "text":
        Path("study/study.db").write_text("my notes")
    elif kind == "tables":
        sqlite3.connect("study/study.db").execute("CREATE TABLE people (name)").connection.close()
    else:
        optuna.create_study(storage="sqlite:///study/study.db", study_name="mine")
    before = contents("study")
    with pytest.raises(dqnctl.InputError, match="not a study of dqnctl"):
        search()
    assert contents("study") == before


def test_an_edited_winner_is_left_alone_and_small_scores_show(search):
    notes = Notes()
    best = search(watcher=notes).best_preset
    assert "scored 0.00400" in notes.text and search("run.threads=2").best_preset == best == Path("study/best.yaml")
    best.write_text(edited := best.read_text() + "# mine\n")
    assert search().best_preset == search().best_preset == Path("study/best-2.yaml") and best.read_text() == edited


def test_a_study_neither_adopts_nor_deletes_a_strangers_run(search):
    search()
    dqnctl.train("shop.yaml", ["learner.double=true"], "study/trials/2")
    before = contents("study/trials")
    with pytest.raises(dqnctl.InputError, match=r"trials.2, which holds something else"):
        search(trials=3)
    assert contents("study/trials") == before

    Path("study/finals/trial-1").mkdir()
    Path("study/trials/2").rename("study/finals/trial-1/seed-0")
    before = contents("study/finals")
    with pytest.raises(dqnctl.InputError, match="seed-0, which holds something else"):
        search(trials=2)
    assert contents("study/finals") == before


def test_a_study_goes_on_under_other_execution_settings_but_not_with_other_code(search):
    search("run.checkpoint_every=null")
    assert search("run.threads=1", "run.time_limit=1h", "description=again", trials=2).trials == 2
    with pytest.raises(dqnctl.InputError, match=r"learner\.batch_size was 2 and is now 3"):
        search("learner.batch_size=3")
    with pytest.raises(dqnctl.InputError, match="tune has changed"):
        search("tune.direction=minimize")
    Path("pay.py").write_text("PAY = 50\n")
    with pytest.raises(dqnctl.InputError, match=r"pay\.py has changed"):
        search(trials=3)


def test_a_study_as_version_0_3_wrote_it_goes_on_and_is_not_unpickled(search):
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    search()
    study = optuna.load_study(study_name="dqnctl", storage="sqlite:///study/study.db")
    asked = study.user_attrs["asked"]
    del asked["settings"]["learner"]["munchausen"]  # as if the setting were newer than the study
    study.set_user_attr("asked", asked)
    with sqlite3.connect("study/study.db") as database:
        database.execute("DELETE FROM study_user_attributes WHERE key != 'asked'")
    database.close()
    state = {"cma:optimizer:0": pickle.dumps(Trap()).hex(), "cma:generation": 0}
    first = study.trials[0]
    study.add_trial(
        optuna.create_trial(value=0, params=first.params, distributions=first.distributions, system_attrs=state)
    )
    source = Path("shop.py").read_text()
    Path("shop.py").write_text(source + "# edited\n")
    with pytest.raises(dqnctl.InputError, match=r"shop\.py has changed"):
        search(trials=3)
    Path("shop.py").write_text(source)
    result = search("run.threads=1", trials=3)
    assert (result.trials, result.best_value) == (3, pytest.approx(0.004)) and not Path("unpickled").exists()


def test_a_study_that_version_0_3_wrote_keeps_the_defaults_of_its_time(search):
    shutil.copytree(ROOT / "tests/stored/format-2-study", "old")
    with closing(sqlite3.connect("old/study.db")) as database:
        database.executescript(Path("old/study.sql").read_text())
    notes = Notes()
    assert search(trials=2, out="old", preset="old/preset.yaml", watcher=notes).trials == 2
    assert "An earlier dqnctl" in notes.text and "with 1 trials" in notes.text
    for preset in ("old/trials/1/config.yaml", "old/best.yaml"):
        config = plan_run(preset).config
        assert (config.learner.double, config.network.normalize, config.env.streams) == (False, False, 1)
    with pytest.raises(dqnctl.InputError, match=r"learner\.double was false and is now true"):
        search("learner.double=true", out="old", preset="old/preset.yaml")


def test_a_study_follows_its_renamed_folder(search):
    class Renames(dqnctl.Watcher):
        def note(self, message):
            if message.startswith("Trial 0"):
                Path("study").rename("second")
            if message.startswith("Running the best"):
                Path("second").rename("third")

    result = search(trials=2, watcher=Renames())
    assert (result.trials, result.best_preset.resolve()) == (2, Path("third/best.yaml").resolve())
    assert not Path("study").exists() and not Path("second").exists() and Path("third/trials/1").exists()


def test_a_study_minimizes_a_number_from_info_and_prunes_by_it(search):
    Path("costs.py").write_text(
        "import toys\n"
        "class Costs(toys.OneState):\n"
        "    def __init__(self, cost=0): super().__init__([-cost], 1); self.cost = cost\n"
        "    def info(self): return {'cost': self.cost}\n"
    )
    Path("costs.yaml").write_text(
        """
        extends: shop.yaml
        env: {id: "costs.py:Costs"}
        eval: {every: 8}
        tune:
          {objective: info.cost, direction: minimize, sampler: grid, pruner: successive_halving,
           space: {env.kwargs.cost: [1, 2, 3, 4]}}
        """
    )
    result = search(trials=4, preset="costs.yaml")
    assert (result.best_settings, result.best_value) == ({"env.kwargs.cost": 1}, 1) and result.pruned
    trials = optuna.load_study(study_name="dqnctl", storage="sqlite:///study/study.db").trials
    assert all(trial.intermediate_values == {1: trial.params["env.kwargs.cost"] + 1} for trial in trials)
    with pytest.raises(dqnctl.InputError, match=r"no info\.cots .* Did you mean info\.cost"):
        search("tune.objective=info.cots", out="typo", preset="costs.yaml")
    with pytest.raises(dqnctl.InputError, match="not 'cost'"):
        search("tune.objective=cost", out="typo", preset="costs.yaml")
