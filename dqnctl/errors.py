"""The failures that reach users as a short message instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A preset, option or file cannot be used. The message names the cause and the fix."""


class RunError(RuntimeError):
    """A run that began well cannot go on."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no known name is close."""
    by_lowercase = {option.lower(): option for option in known}
    matches = get_close_matches(name.lower(), by_lowercase, n=1)
    return f" Did you mean {by_lowercase[matches[0]]}?" if matches else ""


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(f'{feature} needs an extra. In the checkout, run `pip install ".[{extra}]"`.')
