"""Defaults that depend on a choice: of an Atari game, a table, an on-policy learner or the `latest` memory."""

from typing import Any

from dqnctl.config import atari
from dqnctl.config.layer import Layer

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
    return found


def _choice(layers: list[Layer], section: str, key: str) -> str:
    given = [layer.values.get(section) for layer in layers]
    given = [{"type": values} if isinstance(values, str) else values for values in given]
    return next((str(values[key]) for values in reversed(given) if isinstance(values, dict) and key in values), "")
