"""The benchmark suite's own envs, and the planner that gives their best returns."""

import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from deep_sea import solved_at
from tasks.catalog import TASKS
from tasks.planning import Planner
from tasks.scale import Scale
from tasks.task import play
from tasks.units import UNITS, OtherUnits

PRACTICAL = [name for name, task in TASKS.items() if task.env.startswith("practical/")]


@pytest.mark.parametrize("name", PRACTICAL)
def test_env_passes_the_checker(name):
    check_env(TASKS[name].make(), skip_render_check=True)


@pytest.mark.parametrize("name", PRACTICAL)
def test_optimal_play_earns_its_value_and_beats_the_rule_of_thumb(name):
    env, seeds = TASKS[name].make(), range(min(100, TASKS[name].episodes))
    planner, values = Planner(env), []
    for seed in seeds:
        env.reset(seed=seed)
        values.append(planner.value())
    best, naive, random = (
        np.array([play(env, seed, policy) for seed in seeds]) for policy in (planner.action, env.rule_of_thumb, None)
    )
    noise = np.std(best - values) / len(seeds) ** 0.5
    assert best.mean() == pytest.approx(np.mean(values), abs=4 * noise, rel=1e-9)
    assert Scale(random.mean(), best.mean()).score(naive.mean()) < 0.85


@pytest.mark.parametrize("units", UNITS.values(), ids=UNITS)
def test_other_units_leave_the_task_as_it_is(units):
    env = TASKS["battery"].make()
    converted = OtherUnits(env, **units)
    assert converted.reset(seed=0)[0] in converted.observation_space
    assert play(converted, 0) == pytest.approx(play(env, 0) * units.get("rewards", 1))


def test_deep_sea_is_solved_once_over_a_tenth_of_the_episodes_are_good():
    assert solved_at([0.0] * 9 + [0.99]) is None
    assert solved_at([0.0] * 9 + [0.99] * 5) == 11
