"""The commands for many runs."""

import json
import shlex
import time
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from typer import Argument, Option

import dqnctl
from dqnctl.cli.display import SECONDS_BETWEEN_LINES, Display, console, harmless, say
from dqnctl.cli.options import Cluster, Jobs, Json, Overrides, Overwrite, Preset, library
from dqnctl.core import folder as folders
from dqnctl.core.files import unused_path
from dqnctl.core.folder import load_command
from dqnctl.core.formatting import format_number
from dqnctl.core.progress import Progress
from dqnctl.core.signals import exit_status
from dqnctl.errors import missing_extra

if TYPE_CHECKING:
    from dqnctl.experiments.groups import GroupResult


class Format(StrEnum):
    table = "table"
    markdown = "markdown"
    latex = "latex"
    csv = "csv"
    json = "json"


class PoolDisplay(Display):
    def tracked(self, running: dict[Path, Progress], done: int, total: int) -> None:
        rows = [(harmless(str(folder)), progress) for folder, progress in running.items()]
        if console.is_interactive:
            table = Table(
                box=None, show_header=False, pad_edge=False, caption=f"{done} of {total} done", caption_justify="left"
            )
            for name, progress in rows:
                score = "" if progress.recent_return is None else f"return {format_number(progress.recent_return)}"
                table.add_row(
                    name, ProgressBar(progress.budget, progress.steps, width=20), f"{progress.steps:,}", score
                )
            if not self._live:
                self._live = Live(console=console, redirect_stdout=False, transient=True)
                self._live.start()
            self._live.update(table)
        elif rows and time.monotonic() - self._printed_at >= SECONDS_BETWEEN_LINES:
            self._printed_at = time.monotonic()
            say(f"{done} of {total} done; " + ", ".join(f"{name} {x.steps / x.budget:.0%}" for name, x in rows))


def follow_group(training: Callable[[PoolDisplay], "GroupResult"], as_json: bool) -> None:
    with library(), PoolDisplay() as display:
        result = training(display)
    summary = result.summary()
    finished = sum(run["stopped_by"] in ("steps", "return", "convergence") for run in summary["runs"])
    failed = f", and {len(summary['failed'])} failed" * bool(summary["failed"])
    say(f"{finished} of {len(result.jobs)} runs have finished{failed}.", "bold")
    whole = finished == len(result.jobs)
    say(f"Next: dqnctl report {shlex.quote(str(result.group))}" if whole else f"To go on: {load_command(result.group)}")
    if as_json:
        print(json.dumps(summary))
    raise typer.Exit(exit_status(result.stopped_by) if result.stopped_by else int(bool(failed)))


def plot(
    runs: Annotated[
        list[Path] | None, Argument(metavar="RUN...", help="Run folders, or folders of them. Default: the newest run.")
    ] = None,
    out: Annotated[Path | None, Option(help="A .png, .svg or .pdf file. Default: plot.png.")] = None,
    by_time: Annotated[bool, Option("--time", help="Against wall time instead of steps.")] = False,
    panels: Annotated[str, Option(metavar="NAMES", help="Only these, as in eval,return,loss,info.cost.")] = "",
    label: Annotated[list[str] | None, Option(help="A line's name in the legend. Give one for each line.")] = None,
    band: Annotated[
        str | None, Option(metavar="KIND", help="Around the seeds' mean: range, interval (95% bootstrap) or none.")
    ] = None,
    profile: Annotated[
        bool, Option("--profile", help="Draw each folder's performance profile over its envs instead.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Draw learning curves, of runs that are finished or still going."""
    out = out or (Path("plot.png") if overwrite else unused_path(Path("plot.png")))
    with library():
        names = [name.strip() for name in panels.split(",") if name.strip()]
        dqnctl.plot(
            runs or folders.find_weights(None).parent, out, by_time, overwrite, names, label or [], band, profile
        )
    say(f"Wrote {out}")
    if as_json:
        print(json.dumps({"out": str(out)}))


def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders, or folders of them.")],
    area: Annotated[
        bool, Option("--area", help="Score the area under each run's evaluations, not the final one.")
    ] = False,
    metric: Annotated[str, Option(help="What to score by: return, or a number such as info.cost.")] = "return",
    evaluation: Annotated[
        str | None, Option("--eval", metavar="NAME", help="Score the evaluation that each run keeps by this name.")
    ] = None,
    form: Annotated[Format, Option("--format", help="How to print it.")] = Format.table,
    as_json: Json = False,
) -> None:
    """Compare runs: mean, IQM and confidence interval for each group of seeds."""
    from dqnctl.cli.tables import as_csv, as_latex, as_text
    from dqnctl.experiments.report import report

    with library():
        found = report(runs, area, metric, evaluation)
    if found["left_out"]:
        lacking = f"an evaluation {evaluation!r} made after their end" if evaluation else "a final evaluation"
        lacking += f" with {metric}" * (metric != "return")
        say(f"Left out, for lack of {lacking}: {', '.join(found['left_out'])}")
    if found["copies"]:
        say(f"Not counted again, as copies of other runs: {', '.join(found['copies'])}")
    if as_json or form is Format.json:
        print(json.dumps(found))
    elif form is Format.latex:
        print(harmless(as_latex(found)))
    else:
        print(harmless(as_csv(found) if form is Format.csv else as_text(found, form is Format.markdown)))


def tune(
    preset: Preset,
    overrides: Overrides = None,
    trials: Annotated[int, Option(min=1, help="How many the study is to have in all.")] = 30,
    out: Annotated[Path | None, Option(help="The study's folder. One that is there goes on.")] = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Search the preset's `tune` space, and write the winner as a preset."""
    from importlib.util import find_spec

    with library(), PoolDisplay() as display:
        if not (find_spec("optuna") and find_spec("cmaes")):
            raise missing_extra("Tuning", "tune")
        from dqnctl.experiments.space import as_overrides
        from dqnctl.experiments.tuning import tune

        result = tune(preset, overrides or [], trials, out, jobs, display, cluster)
    say(f"{result.trials} trials; pruning {result.pruned} of them saved {result.steps_saved:.0%} of the steps.", "bold")
    if result.stopped_by:
        say(f"To go on, run the same command with --out {shlex.quote(str(result.study))}")
    else:
        score, settings = format_number(result.best_value or 0), " ".join(as_overrides(result.best_settings))
        say(f"The winner scores {score} on fresh seeds: {settings}")
        say(f"Next: dqnctl train {shlex.quote(str(result.best_preset))}")
    if as_json:
        print(json.dumps(result.summary()))
    raise typer.Exit(exit_status(result.stopped_by) if result.stopped_by else 0)
