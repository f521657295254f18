"""However a user asks for more steps, the added steps learn."""

import shutil

import pytest
from helpers import interrupted, same_state, same_weights, table

import dqnctl

QUICK = [
    "env.streams=1",
    "memory.warmup=100",
    "run.log_every=100",
    "run.compile=false",
    "eval.episodes=1",
    "eval.max_steps=9",
]
WAYS = {
    "folder": lambda more: dqnctl.resume("run", more),
    "best weights": lambda more: dqnctl.resume("run/best.safetensors", more),
    "config": lambda more: dqnctl.train("run/config.yaml", more),
    "copied config": lambda more: dqnctl.train(shutil.copy("run/config.yaml", "mine.yaml"), more),
}


def learning_rates(result, after):
    return [row["lr"] for row in table(result, "metrics") if after < row["step"] < result.steps]


@pytest.mark.parametrize("length", ["100%", "400"])
@pytest.mark.parametrize("way", WAYS)
def test_the_learning_rate_follows_a_larger_budget(way, length):
    lr = f"learner.optimizer.lr={{start: 0.01, end: 0, steps: {length}}}"
    dqnctl.train("cartpole", [*QUICK, lr, "run.steps=400"], "run")
    assert learning_rates(WAYS[way](["run.steps=800"]), after=400) == pytest.approx([0.00375, 0.0025, 0.00125])


def test_exploration_does_not_go_back_up():
    dqnctl.train("cartpole", [*QUICK, "run.steps=400", "policy.epsilon={start: 1, end: 0.1, steps: 75%}"], "run")
    dqnctl.resume("run", ["run.steps=600"])
    epsilons = [row["epsilon"] for row in table(dqnctl.resume("run", ["run.steps=800"]), "metrics")]
    assert epsilons == pytest.approx([0.7, 0.4] + [0.1] * 6)


def test_a_length_that_is_given_with_the_budget_is_kept():
    dqnctl.train("cartpole", [*QUICK, "run.steps=400"], "run")
    with pytest.warns(dqnctl.RunWarning, match="reaches 0 at step 500"):
        result = dqnctl.resume("run", ["run.steps=700", "learner.optimizer.lr.steps=500"])
    assert learning_rates(result, after=400) == [0, 0]


def test_a_run_that_is_split_under_one_budget_equals_the_unbroken_one_and_its_config_repeats_it():
    whole = dqnctl.train("cartpole", [*QUICK, "run.steps=400"], "whole")
    interrupted("cartpole", [*QUICK, "run.steps=400"], "split", 200)
    dqnctl.resume("split", ["run.steps=400"])
    assert same_state("whole", "split") and same_weights(whole, dqnctl.train("split/config.yaml"))
