"""What a run is scored by: its return, or a number from the env's `info`."""

from collections.abc import Iterable

from dqnctl.errors import InputError, did_you_mean
from dqnctl.loggers.records import INFO, RETURN


def require_metric(metric: str) -> None:
    if metric != RETURN and not (metric.startswith(INFO) and metric != INFO):
        raise InputError(
            f"A score is `{RETURN}`, or a number from the env's info such as `{INFO}cost`, not {metric!r}."
        )


def unknown_metric(metric: str, known: Iterable[str], where: str) -> InputError:
    known = [*dict.fromkeys([RETURN, *known])]
    return InputError(f"There is no {metric} in {where}, only {', '.join(known)}.{did_you_mean(metric, known[1:])}")
