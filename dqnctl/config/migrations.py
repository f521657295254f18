"""Brings stored settings up to date, so that a new default never changes how a stored run acts or goes on."""

from typing import Any

from dqnctl.config.budget import LEARNING_RATE, in_steps
from dqnctl.config.fields import flat
from dqnctl.config.layer import nested, overlaid

FORMAT_VERSION = 3

EARLIER_VALUES: dict[str, Any] = {
    "network": {"normalize": False, "flatten": True},
    "policy": {"max_repeat": 1},
    "learner": {"normalize_rewards": False},
}
"""The values that formats 1 and 2 ran with, for settings that they did not store. It is nested like a preset."""


def migrated(values: dict[str, Any], format: int, asked: dict[str, Any] | None = None) -> dict[str, Any]:
    """Settings that were stored in this format, as today's would store them.

    `asked` is what the run was started with, before anything was resolved, if that is known.
    """
    if format >= FORMAT_VERSION:
        return values
    return with_earlier_values(overlaid(overlaid(_screen_height(values), values), _learning_rate_share(values, asked)))


def with_earlier_values(values: dict[str, Any]) -> dict[str, Any]:
    return overlaid(EARLIER_VALUES, values)


def _screen_height(values: dict[str, Any]) -> dict[str, Any]:
    """Those formats took every game's screen for 210 pixels high. That matters only to a crop, or without a size."""
    settings = dict(flat(values))
    matters = settings.get("env.image.crop") or not settings.get("env.image.size")
    return nested({"env.atari.screen_height": 210}) if "env.atari.sticky" in settings and matters else {}


def _learning_rate_share(values: dict[str, Any], asked: dict[str, Any] | None) -> dict[str, Any]:
    """Those formats turned shares of the run into steps. A schedule as long as the run was most likely 100% of it."""
    key, began_with = f"{LEARNING_RATE}.steps", dict(flat(asked or values))
    share, budget = began_with.get(key) if asked else "100%", began_with.get("run.steps")
    if isinstance(share, str) and isinstance(budget, int) and dict(flat(values)).get(key) == in_steps(share, budget):
        return nested({key: share})
    return {}
