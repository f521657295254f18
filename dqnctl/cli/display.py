"""Progress on standard error: a live display on a terminal, plain lines otherwise."""

import re
import shlex
from typing import TYPE_CHECKING, Any, Self

from rich.console import Console, Group, RenderableType
from rich.filesize import decimal
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from dqnctl.core.folder import CHECKPOINT, load_command
from dqnctl.core.formatting import clock, format_number
from dqnctl.core.progress import Progress, Result, Watcher

if TYPE_CHECKING:
    from dqnctl.core.evaluation import Evaluation

SECONDS_BETWEEN_LINES = 5

# Without markup, a name such as [red] is printed as it stands.
console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def say(message: str, style: str | None = None) -> None:
    console.print(harmless(message), style=style, soft_wrap=True)


def say_result(result: Result) -> None:
    ending = {
        "steps": "Finished",
        "time": "Reached the time limit",
        "return": "Reached the return",
        "convergence": "Converged",
    }
    say(
        f"{ending.get(result.stopped_by, f'Stopped by {result.stopped_by} and saved')} after {result.steps:,} steps "
        f"and {result.updates:,} updates in {clock(result.seconds)} ({result.steps_per_second:,.0f} steps/s).",
        "bold",
    )
    if result.best:
        say(f"The best evaluation was {format_number(result.best.mean)}, at step {result.best.step:,}.")
    for sentence in result.sentences():
        say(sentence)
    if result.stopped_by not in ("steps", "return", "convergence") and (result.run / CHECKPOINT).exists():
        say(f"To go on: {load_command(result.run)}")
    else:
        say(f"Next: dqnctl eval {shlex.quote(str(result.run))}")


def describe(contents: dict[str, Any]) -> str:
    """What `info` found, in lines."""
    whole, best = contents["holds"] == "state", contents["best"]
    lines = {
        "File": f"{contents['path']} ({decimal(contents['bytes'])}, format {contents['format']})",
        "Holds": "the whole state, which `load` continues exactly" if whole else "weights only",
        "Env": f"{contents['env']}: {_shapes(contents)}; {contents['actions']} actions",
        "Code": ", ".join(contents["code"]),
        "Network": f"{contents['weights']:,} weights",
        "Step": f"{contents['step']:,} of {contents['budget']:,}",
        "Training": whole and f"{contents['updates']:,} updates, {contents['episodes']:,} episodes",
        "Memory": whole and f"{contents['memory_rows']:,} observations",
        "Best": best and f"{format_number(best['mean'])}, at step {best['step']:,}",
    }
    return _labelled(lines)


def describe_evaluation(evaluation: "Evaluation", heading: str = "Return") -> str:
    lowest, highest = (format_number(extreme(evaluation.returns)) for extreme in (min, max))
    lines = [f"{heading} {evaluation} (lowest {lowest}, highest {highest})", *_info_lines(evaluation)]
    for baseline in evaluation.baselines:
        lines += [f"Baseline {baseline.name}: {baseline}", *_info_lines(baseline)]
        lines.append(f"  The agent's return minus this one's: {format_number(baseline.difference)}")
        if baseline.ci_low is not None and baseline.ci_high is not None:
            finding = "better" if baseline.ci_low > 0 else "worse" if baseline.ci_high < 0 else "not clearly different"
            low, high = format_number(baseline.ci_low), format_number(baseline.ci_high)
            lines[-1] += f" (95% interval {low} to {high}), so the agent is {finding}."
    return harmless("\n".join(lines))


def _info_lines(evaluation: "Evaluation") -> list[str]:
    return [f"  info.{name}: {format_number(mean)}" for name, mean in evaluation.info.items()]


def describe_preflight(summary: dict[str, Any]) -> str:
    run, width = summary["config"]["run"], max(map(len, summary["layers"]))
    layers = [f"{name:{width}} {count:12,}" for name, count in summary["layers"].items()]
    places = {"memory": "Memory", "gpu": "GPU", "disk": "Disk"}
    sizes = {
        places[place]: f"{_binary(size['needed'])} needed, {_binary(size['available'])} available"
        for place, size in summary["bytes"].items()
    }
    compiled = "compiled" if run["compile"] else "not compiled"
    lines = {
        "Env": summary["env"],
        "Observes": _shapes(summary),
        "Actions": f"{summary['actions']:,}{', masked' * summary['masked']}",
        "Network": "\n".join([f"{summary['weights']:,} weights", *layers]),
        "Training": f"{summary['steps']:,} steps, {summary['updates']:,} updates",
        "Hardware": f"{summary['device']}, threads: {run['threads']}, {run['precision']}, {compiled}",
        **sizes,
        "Schedules": "\n".join(summary["unfinished_schedules"]) or "all finish within the run",
    }
    return _labelled(lines)


def _shapes(contents: dict[str, Any]) -> str:
    return ", ".join(
        f"{'.'.join(map(str, part['path']))} {part['kind']} {part['dtype']}{list(part['shape']) or ''}".strip()
        for part in contents["observations"]
    )


def _binary(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"


def _labelled(lines: dict[str, Any]) -> str:
    indented = (f"{name:11}" + text.replace("\n", "\n" + " " * 11) for name, text in lines.items() if text)
    return harmless("\n".join(indented))


def harmless(text: str) -> str:
    """Spells out control characters, which a file or its name could bring along."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


class Display(Watcher):
    def __init__(self) -> None:
        self._live: Live | None = None
        self._printed_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def note(self, message: str) -> None:
        say(message)

    def warn(self, message: str) -> None:
        say(message)

    def started(self, progress: Progress) -> None:
        self._printed_at = progress.seconds
        if console.is_interactive:
            self._live = Live(console=console, get_renderable=lambda: _panel(progress), redirect_stdout=False)
            self._live.start()

    def logged(self, progress: Progress) -> None:
        if not self._live and progress.seconds - self._printed_at >= SECONDS_BETWEEN_LINES:
            self._printed_at = progress.seconds
            figures = "  ".join(f"{name} {value}" for name, value in _figures(progress).items())
            say(f"step {progress.steps:,}/{progress.budget:,}  {figures}  {clock(progress.seconds_left)} left")


def _panel(progress: Progress) -> RenderableType:
    bar = Table.grid(padding=(0, 2))
    status = "evaluating" if progress.evaluating else f"{clock(progress.seconds_left)} left"
    counts = f"{progress.steps:,}/{progress.budget:,} steps"
    bar.add_row(ProgressBar(progress.budget, progress.steps, width=24), counts, clock(progress.seconds), status)
    figures = _figures(progress)
    table = Table(*figures, box=None, header_style="dim", pad_edge=False, padding=(0, 3, 0, 0))
    table.add_row(*figures.values())
    return Group(bar, table)


def _figures(progress: Progress) -> dict[str, str]:
    metrics = progress.metrics
    figures: dict[str, tuple[float | None, str]] = {
        "loss": (metrics.get("loss"), ".3g"),
        **{name: (metrics[name], ".3f") for name in ("epsilon", "temperature") if name in metrics},
        "steps/s": (metrics.get("steps_per_second"), ",.0f"),
    }
    recent = {"return": "-" if progress.recent_return is None else format_number(progress.recent_return)}
    return recent | {name: "-" if value is None else format(value, form) for name, (value, form) in figures.items()}
