"""One task: how to make it, and how to play it."""

import importlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import gymnasium
import numpy as np

FOLDER = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Task:
    env: str  # a registered id, or file.py:Name below this folder
    split: str
    episodes: int  # enough to bring a good agent's score within about 0.02
    best: float | Callable  # a mean return, or a function from the env to its optimal policy
    kwargs: dict = field(default_factory=dict)
    wrappers: tuple[str, ...] = ()
    slow: bool = False

    def make(self):
        env = _named(self.env)(**self.kwargs) if ".py:" in self.env else gymnasium.make(self.env, **self.kwargs)
        for wrapper in self.wrappers:
            env = _named(wrapper)(env)
        return env

    def settings(self, units=None):
        """dqnctl's overrides for the same env; with `units`, the arguments of OtherUnits."""
        wrappers = list(self.wrappers)
        if units:
            wrappers.append({"type": f"{FOLDER}/units.py:OtherUnits", "kwargs": units})
        extras = {"env.kwargs": self.kwargs, "env.wrappers": wrappers}
        env = f"{FOLDER}/{self.env}" if ".py:" in self.env else self.env
        return [f"env.id={env}", *(f"{key}={json.dumps(value)}" for key, value in extras.items() if value)]


def legal_actions(env, info):
    """The env's mask, or None."""
    mask = env.unwrapped.action_masks() if hasattr(env.unwrapped, "action_masks") else info.get("action_mask")
    return None if mask is None else np.asarray(mask, bool)


def play(env, seed, policy=None):
    """One episode's return. A policy reads the env itself; without one, each legal action is as likely."""
    _, info = env.reset(seed=seed)
    generator, total, over = np.random.default_rng([seed, 1]), 0.0, False  # not the env's own stream
    while not over:
        if policy:
            action = policy()
        else:
            mask = legal_actions(env, info)
            actions = range(env.action_space.n) if mask is None else np.flatnonzero(mask).tolist()
            action = actions[int(generator.random() * len(actions))]
        _, reward, terminated, truncated, info = env.step(action)
        total, over = total + float(reward), terminated or truncated
    return total


def _named(reference):
    place, name = reference.split(":")
    if place.endswith(".py"):
        place = "." + place.removesuffix(".py").replace("/", ".")
    return getattr(importlib.import_module(place, __package__), name)
