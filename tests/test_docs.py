import re
import shlex
from pathlib import Path

import pytest
from helpers import ROOT, cli, table

import dqnctl
from dqnctl.config.presets import built_in
from dqnctl.planning.plan import plan_run

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_python_example_runs():
    exec("".join(blocks("docs/commands.md", "python")), {})
    assert Path("demo.gif").exists()


def test_the_example_preset_loads_and_every_built_in_one_is_listed():
    Path("example.yaml").write_text(blocks("docs/presets.md", "yaml")[0])
    assert plan_run("example.yaml").config.network.hidden == [256, 256]
    assert all(f"`{name}`" in (ROOT / "docs/presets.md").read_text() for name in built_in())


def test_every_switch_is_accepted_as_it_is_written():
    switches = re.findall(r"^\| `([\w.]+=\w+)`", (ROOT / "docs/improvements.md").read_text(), re.MULTILINE)
    base = plan_run("dqn-paper").values()
    assert len(switches) > 10 and all(plan_run("dqn-paper", [switch]).values() != base for switch in switches)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_tutorials_commands_run():
    for command in "".join(blocks("docs/tutorial.md", "sh")).splitlines():
        cli(*shlex.split(command)[1:])
    assert {path.name for path in Path().glob("*.*")} == {
        "bandit.png",
        "values.gif",
        "walk.gif",
        "cartpole.png",
        "seeds.png",
    }


def test_the_example_maze_is_solved():
    Path("maze.yaml").write_text(blocks("docs/exploration.md", "yaml")[0])
    assert dqnctl.train("maze.yaml").eval.lengths == [3]


def test_the_example_head_and_transform_train():
    Path("gaussian.yaml").write_text(blocks("docs/algorithms.md", "yaml")[0])
    Path("gaussian.py").write_text(blocks("docs/algorithms.md", "python")[0])
    assert table(dqnctl.train("gaussian.yaml", ["run.steps=1500"]), "metrics")[-1]["spread"] > 1


def test_the_readmes_env_learns():
    Path("shop.py").write_text(blocks("README.md", "python")[0])
    assert dqnctl.train(env="shop.py:Shop", overrides=["run.steps=10000"]).verdict.beats_random
