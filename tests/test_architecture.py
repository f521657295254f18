import re

from helpers import ROOT

LAYERS = [
    {"errors", "tasks"},
    {"config"},
    {"core"},
    {"networks", "memory", "policies", "learners", "envs", "storage"},
    {"actor"},
    {"builder", "agent"},
    {"training"},
    {"views", "export", "cluster"},
    {"api"},
    {"experiments"},
    {"cli"},
]


def test_imports_point_down_and_the_parts_do_not_know_each_other():
    rank = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    for path in (ROOT / "dqnctl").rglob("*.py"):
        own = path.relative_to(ROOT / "dqnctl").parts[0].removesuffix(".py")
        if own in rank:
            for imported in set(re.findall(r"from dqnctl\.(\w+)", path.read_text())) - {own}:
                assert rank[imported] < rank[own], f"{path} imports {imported}"
