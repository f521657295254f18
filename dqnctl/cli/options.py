"""What the commands share: their common options, and how errors reach the user."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated

import typer
from typer import Argument, Option

import dqnctl
from dqnctl.cli.display import say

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
EpisodeSeed = Annotated[int, Option(min=0, help="Episode i is seeded from this and i.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")]
TrustCode = Annotated[bool, Option("--trust-code", help="Import the Python code that the checkpoint names.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]


@contextmanager
def library() -> Iterator[None]:
    """Turns our errors into a message and an exit status, and keeps what envs print out of standard output."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (dqnctl.InputError, dqnctl.RunError) as error:
        say("\n".join([f"Error: {error}", *getattr(error, "__notes__", [])]), "red")
        raise typer.Exit(2 if isinstance(error, dqnctl.InputError) else 1) from None
    except Exception as error:
        from dqnctl.core.user_code import their_traceback

        if not (theirs := their_traceback(error)):
            raise
        say("".join(traceback.format_exception(type(error), error, theirs)).rstrip())
        raise typer.Exit(1) from None
