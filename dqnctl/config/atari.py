"""Recognises Atari games, which have defaults of their own."""

from typing import Any

from dqnctl.config.layer import Layer

DEFAULTS: dict[str, dict[str, Any]] = {
    "env": {"streams": 16, "action_repeat": 4, "frame_stack": 4, "reward_clip": True},
    "network": {"hidden": [512]},
    "memory": {"capacity": 200_000, "warmup": 20_000},
    "policy": {"epsilon": {"start": 1.0, "end": 0.01, "steps": "10%"}},
    "learner": {
        "n_step": 3,
        "loss": "huber",
        "batch_size": 128,
        "train_every": 16,
        "target": {"every": 4000},
        "optimizer": {"lr": 2.5e-4},
    },
    "run": {"steps": 2_000_000},
    "eval": {"every": 250_000, "epsilon": 0.01},
}


def registration(env_id: str) -> dict[str, Any] | None:
    """The arguments that ale-py registered under this id, or None for any other env."""
    import ale_py  # noqa: F401  (registers the games)
    import gymnasium

    spec = gymnasium.registry.get(env_id)
    return spec.kwargs if spec and spec.entry_point == "ale_py.env:AtariEnv" else None


def default_layers(env_id: str) -> list[Layer]:
    if not (game := registration(env_id)):
        return []
    sticky = {"env": {"atari": {"sticky": game["repeat_action_probability"]}}}
    return [Layer("the Atari defaults", values, from_user=False) for values in (DEFAULTS, sticky)]
