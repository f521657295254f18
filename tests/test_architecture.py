import ast

import pytest
from helpers import ROOT

LAYERS = [
    {"errors", "tasks"},
    {"config"},
    {"core"},
    {"networks", "memory", "policies", "learners", "envs", "checkpointing", "backends"},
    {"actor", "normalizer", "loggers", "parts"},
    {"builder", "agent"},
    {"planning"},
    {"training", "loading", "inspection"},
    {"viz", "export", "distributed"},
    {"api"},
    {"experiments"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]
RANKS = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}
MODULES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in (ROOT / "dqnctl").rglob("*.py")}


def imports(module, source):
    """The full name of everything that it imports, at any depth and in any form."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*module.split(".")[: -node.level], *filter(None, [node.module])]
            yield from (".".join([*base, alias.name]) for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            yield from (argument.value for argument in node.args[:1] if isinstance(argument, ast.Constant))


def package_of(name):
    """Anything else of dqnctl's comes through its `__init__`."""
    _, package, *_ = f"{name}.".split(".")
    return package if package in RANKS else "__init__"


def upward_imports(module, source):
    own = package_of(module)
    ours = {package_of(name) for name in imports(module, source) if name.partition(".")[0] == "dqnctl"}
    return {package for package in ours - {own} if RANKS[package] >= RANKS[own]}


def test_every_package_has_a_layer():
    assert {module.split(".")[1] for module in MODULES} == set(RANKS)


def test_imports_point_down_and_the_parts_do_not_know_each_other():
    assert {
        module: found for module, path in MODULES.items() if (found := upward_imports(module, path.read_text()))
    } == {}


@pytest.mark.parametrize(
    "source",
    [
        "import dqnctl.memory.storage",
        "import dqnctl",
        "from dqnctl import memory",
        "from dqnctl import train",
        "from ..memory import storage",
        "from .. import memory",
        "def late():\n    from dqnctl.training.loop import Loop",
        "importlib.import_module('dqnctl.cli')",
    ],
)
def test_each_form_of_import_is_seen(source):
    assert upward_imports("dqnctl.learners.learner", source)


def test_ray_stays_in_one_folder():
    using = {
        module
        for module, path in MODULES.items()
        for name in imports(module, path.read_text())
        if name.partition(".")[0] == "ray"
    }
    assert {package_of(module) for module in using} == {"distributed"}
