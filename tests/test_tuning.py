import json
import subprocess
import sys
from pathlib import Path
from statistics import median

import optuna
import pytest
from helpers import cli
from test_docs import blocks

import dqnctl
from dqnctl.config.schema import Tune
from dqnctl.experiments.space import Space
from dqnctl.experiments.tuning import _merit, tune
from dqnctl.planning.plan import plan_run

PRESET = """
extends: maze-q-learning
learner: {optimizer: {lr: 0}}
run: {steps: 300}
eval: {every: 100, max_steps: 20}
tune: {sampler: grid, pruner: %s, space: {learner.optimizer.lr: [0, 0.5], learner.gamma: [0, 0.8, 0.9]}}
"""


def best_found(sampler, seed):
    axes = {"x": {"low": -5.0, "high": 5.0}, "y": {"low": 1e-4, "high": 1.0, "log": True}, "z": [0, 1, 2, 3]}
    space = Space(Tune(sampler=sampler, space=axes))
    study = optuna.create_study(sampler=space.sampler(seed), direction="maximize")
    for _ in range(60):
        trial = study.ask(space.distributions)
        x, y, z = space.values(trial.params).values()
        study.tell(trial, -((x - 1) ** 2) - (y**0.25 - 0.3) ** 2 * 25 - (z - 2) ** 2)
    return study.best_value


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("sampler", ["tpe", "cmaes", "pso"])
def test_each_sampler_beats_random_search(sampler):
    found, by_chance = (median(best_found(name, seed) for seed in range(9)) for name in (sampler, "random"))
    assert found > by_chance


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
    assert sorted(trials, key=lambda name: _merit(trials[name]), reverse=True) == ["steady", "lucky", "lower"]
