"""Defaults that depend on a choice.

The schema's own defaults are plain DQN. Atari games, tables and on-policy learners build on those, and any other
agent gets the recipe below, which benchmarks/suite.py measures.
"""

from typing import Any

from dqnctl.config import atari
from dqnctl.config.kinds import is_code
from dqnctl.config.layer import Layer, overlaid

RECIPE: dict[str, Any] = {
    "env": {"streams": 16},
    "network": {"normalize": True, "layer_norm": True, "dueling": "average"},
    "memory": {"capacity": 300_000},
    "policy": {"epsilon": {"start": 0.5, "end": 0.002, "steps": "40%"}, "max_repeat": 100},
    "learner": {
        "normalize_rewards": True,
        "double": True,
        "n_step": 3,
        "train_every": 16,
        "target": {"every": 1000},
        "optimizer": {"lr": {"start": 2e-3, "end": 0.0, "steps": "100%"}},
    },
    "run": {"steps": 300_000},
    "eval": {"every": 20_000, "episodes": 16},
}
ON_POLICY: dict[str, Any] = {"memory": {"type": "latest"}}
BY_CHOICE: dict[tuple[str, str, str], dict[str, Any]] = {
    ("network", "torso", "table"): {
        **ON_POLICY,
        "learner": {"target": {"type": "none"}, "optimizer": {"type": "sgd", "lr": 0.1}},
    },
    ("learner", "type", "sarsa"): ON_POLICY,
    ("learner", "type", "reinforce"): {**ON_POLICY, "policy": {"type": "softmax"}},
    ("memory", "type", "latest"): {"learner": {"batch_size": 1}},
}


def under(layers: list[Layer]) -> list[Layer]:
    """The layers that go below these."""
    found = atari.default_layers(_choice(layers, "env", "id"))
    for (section, key, value), defaults in BY_CHOICE.items():
        if _choice([*found, *layers], section, key).lower() == value:
            found.append(Layer(f"the defaults for {value}", defaults, from_user=False))
    return found or [Layer("the default recipe", _recipe(layers), from_user=False)]


def _recipe(layers: list[Layer]) -> dict[str, Any]:
    recipe = RECIPE
    if _choice(layers, "eval", "episodes") == "0":  # as for a simulator that allows one instance
        recipe = overlaid(recipe, {"env": {"streams": 1}})
    if is_code(_choice(layers, "network", "torso")):  # which may rely on the values as the env gives them
        recipe = overlaid(recipe, {"network": {"normalize": False}})
    return recipe


def _choice(layers: list[Layer], section: str, key: str) -> str:
    given = [layer.values.get(section) for layer in layers]
    given = [{"type": values} if isinstance(values, str) else values for values in given]
    return next((str(values[key]) for values in reversed(given) if isinstance(values, dict) and key in values), "")
