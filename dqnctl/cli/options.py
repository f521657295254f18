"""What the commands share: their common options, and how errors reach the user."""

import io
import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated, Any

import typer
from typer import Argument, Option

import dqnctl
from dqnctl.cli.display import say
from dqnctl.core.signals import DeferredSignals, Signalled, called_exit, exit_status

Preset = Annotated[str, Argument(metavar="PRESET", help="A YAML file, or a name from `dqnctl presets`.")]
Jobs = Annotated[int | None, Option(min=1, help="Runs at a time, or one run's actors. Default: as many as fit.")]
Cluster = Annotated[
    str | None, Option(metavar="HOST:PORT", help="A Ray cluster for the runs, or for one run's actors.")
]
Checkpoint = Annotated[
    str | None,
    Argument(metavar="CHECKPOINT", help="A weights file or a run folder. Default: the newest run under runs/."),
]
Overrides = Annotated[list[str] | None, Argument(metavar="KEY=VALUE", help="Settings, as in eval.epsilon=0.05.")]
Device = Annotated[str | None, Option(help="auto, cpu, cuda or cuda:N.")]
Episodes = Annotated[int | None, Option(min=1, help="Default: the run's eval.episodes.")]
EpisodeSeed = Annotated[int, Option(min=0, help="Episode i is seeded from this and i.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")]
TrustCode = Annotated[bool, Option("--trust-code", help="Import the Python code that the checkpoint names.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]


def regrouped(first: str | None, overrides: list[str] | None) -> tuple[str | None, list[str]]:
    """Where a command's first argument was left out, the first override has taken its place."""
    if first and "=" in first and "/" not in first.partition("=")[0] and not os.path.exists(first):  # noqa: PTH110
        return None, [first, *(overrides or [])]
    return first, overrides or []


def as_overrides(settings: dict[str, Any]) -> list[str]:
    """For the options that are short for settings, and were given."""
    return [f"{key}={value}" for key, value in settings.items() if value is not None]


@contextmanager
def results_only() -> Iterator[None]:
    """Leaves standard output to the command's result. Descriptor 1 leads to standard error from here on.

    Child processes and C libraries write to that descriptor, and some do so only as the process exits.
    """
    if sys.stdout is not sys.__stdout__ or not isinstance(sys.stdout, io.TextIOWrapper):  # a caller has captured it
        yield
        return
    sys.stdout.flush()
    # Like standard error, it spells out what a terminal without Unicode cannot show.
    with open(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace") as results:  # noqa: PTH123
        os.dup2(2, 1)
        with redirect_stdout(results):
            yield


@contextmanager
def library() -> Iterator[None]:
    """Turns errors, warnings and signals into messages and an exit status, and keeps prints out of the results."""
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        say(str(message)) if category is dqnctl.RunWarning else show_others(message, category, *rest, **named)

    try:
        with redirect_stdout(sys.stderr), warnings.catch_warnings(), DeferredSignals() as signals, signals.at_once():
            warnings.showwarning = show
            yield
    except Signalled as signalled:
        say(f"Stopped by {signalled}.")
        raise typer.Exit(exit_status(str(signalled))) from None
    except SystemExit as error:
        say(f"Error: {called_exit(error)}", "red")
        raise typer.Exit(1) from None
    except (dqnctl.InputError, dqnctl.RunError) as error:
        say("\n".join([f"Error: {error}", *getattr(error, "__notes__", [])]), "red")
        raise typer.Exit(2 if isinstance(error, dqnctl.InputError) else 1) from None
    except Exception as error:
        from dqnctl.core.user_code import their_traceback

        if not (theirs := their_traceback(error)):
            raise
        say("".join(traceback.format_exception(type(error), error, theirs)).rstrip())
        raise typer.Exit(1) from None
