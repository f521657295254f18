"""Learning curves."""

import math
import textwrap
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from dqnctl.core.files import replacing
from dqnctl.errors import InputError, did_you_mean
from dqnctl.loggers.csv_log import Columns
from dqnctl.loggers.records import INFO, NOT_SETTINGS, Group, Record, listed
from dqnctl.tasks.bandit import ODDS

POINTS = 80  # that a curve is averaged down to
MAX_INFO_CHARTS = 12  # unless panels are chosen
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000")  # Okabe and Ito's
DASHES = ("-", "--", ":", "-.")
STYLE = {
    "text.parse_math": False,  # a run's name may hold a dollar sign
    "text.usetex": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # publishers refuse the Type 3 fonts of the default
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.w_pad": 0.1,
    "figure.constrained_layout.h_pad": 0.08,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
}

Numbers = NDArray[np.float64]
Curve = tuple[Numbers, Numbers]


@dataclass(frozen=True)
class Chart:
    name: str  # that `panels` picks it by
    title: str
    table: str
    column: str
    derive: Callable[[Numbers, Record], Numbers] = lambda column, _: column


@dataclass(frozen=True)
class Band:
    name: str
    edges: Callable[[Numbers], Curve]  # the lower and the upper, from a row for each run
    fewest_runs: int = 1  # with fewer, the range is drawn instead

    def for_runs(self, count: int) -> "Band":
        return self if count >= self.fewest_runs else RANGE


RANGE = Band("range", lambda runs: (runs.min(0), runs.max(0)))


@dataclass(frozen=True)
class Layout:
    panels: Sequence[str] = ()  # by default, all that there is to draw
    labels: Sequence[str] = ()  # one for each group
    band: Band | None = RANGE


EVERYTHING = Layout()


def _regrets(arms: Numbers, record: Record) -> Numbers:
    odds = np.array(record.settings.get("env.kwargs.odds", ODDS), float)
    return odds.max() - odds[arms.astype(int)]


CHARTS = (
    Chart("return", "Training return", "episodes", "return"),
    Chart("eval", "Evaluation return", "evals", "mean"),
    Chart("regret", "Expected regret", "episodes", "arm", lambda arms, record: _regrets(arms, record).cumsum()),
    Chart(
        "best_arm",
        "Share of pulls on the best arm",
        "episodes",
        "arm",
        lambda arms, record: 1.0 * (_regrets(arms, record) == 0),
    ),
    Chart("loss", "Loss", "metrics", "loss"),
    Chart("q_mean", "Mean Q-value", "metrics", "q_mean"),
    Chart("epsilon", "Epsilon", "metrics", "epsilon"),
)
UNCHARTED = (  # our other columns of metrics.csv
    *("step", "updates", "seconds", "steps_per_second"),
    *("lr", "beta", "gamma", "n_step", "temperature", "exploring_return", "greedy_return"),
)


def write_plot(groups: Sequence[Group], out: Path, by_time: bool, layout: Layout = EVERYTHING) -> None:
    with saving(out, lambda: draw(groups, by_time, layout)):
        pass


@contextmanager
def saving(out: Path, make: Callable[[], Figure]) -> Iterator[Figure]:
    """A figure in our style, which is written once it has been drawn on."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # that the font lacks, in a run's name
        yield (figure := make())
        with replacing(out) as partial:
            figure.savefig(partial, format=out.suffix[1:].lower(), dpi=110)


def draw(groups: Sequence[Group], by_time: bool, layout: Layout = EVERYTHING) -> Figure:
    """A line for each group. Of several seeds it is the mean, in a band."""
    found = [[_curves(record, "seconds" if by_time else "step") for record in group.records] for group in groups]
    charts = _chosen(dict.fromkeys(chart for runs in found for curves in runs for chart in curves), layout.panels)
    columns = 2 if len(charts) == 4 else min(3, len(charts))
    rows = math.ceil(len(charts) / columns)
    labels = [_label(group, label, layout.band) for group, label in zip_longest(groups, layout.labels)]
    figure = figure_with_legend(labels, max(5, 3.9 * columns), 2.9 * rows)
    end = max((x[-1] for runs in found for curves in runs for x, _ in curves.values()), default=1)
    for place, chart in enumerate(charts, 1):
        axes = figure.add_subplot(rows, columns, place, xlabel="Seconds" if by_time else "Steps")
        axes.set_title(chart.title, loc="left")
        for index, runs in enumerate(found):
            _draw_group(axes, [curves[chart] for curves in runs if chart in curves], layout.band, *line_style(index))
        axes.set_xlim(0, 1.03 * end)
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(6, steps=[1, 2, 5, 10]))
    return figure


def figure_with_legend(labels: Sequence[str], width: float, height: float) -> Figure:
    """The legend goes above the charts, and adds to their height. Sizes are in inches."""
    characters = int(9 * width)
    labels = [textwrap.fill(_printable(label), characters) for label in labels]
    per_row = max(1, min(len(labels), characters // (6 + max(map(len, labels)))))
    lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / per_row)
    figure = Figure((width, height + 0.25 * lines + 0.2), layout="constrained")
    styles = map(line_style, range(len(labels)))
    handles = [Line2D([], [], color=colour, ls=dashes, linewidth=2.5) for colour, dashes in styles]
    figure.legend(handles, labels, loc="outside upper center", ncols=per_row, frameon=False)
    return figure


def line_style(index: int) -> tuple[str, str]:
    return COLOURS[index % len(COLOURS)], DASHES[index // len(COLOURS) % len(DASHES)]


def _chosen(drawable: Collection[Chart], panels: Sequence[str]) -> list[Chart]:
    charts = [*(chart for chart in CHARTS if chart in drawable), *(x for x in drawable if x not in CHARTS)]
    if not panels:
        left_out = [chart for chart in charts if chart.column.startswith(INFO)][MAX_INFO_CHARTS:]
        return [chart for chart in charts if chart not in left_out] or [CHARTS[0]]
    by_name = {chart.name: chart for chart in reversed(charts)}
    if unknown := [name for name in panels if name not in by_name]:
        known = ", ".join(chart.name for chart in charts) or "none yet"
        raise InputError(
            f"These runs have no panel {unknown[0]!r}. They have {known}.{did_you_mean(unknown[0], by_name)}"
        )
    return [by_name[name] for name in dict.fromkeys(panels)]


def _label(group: Group, given: str | None, band: Band | None) -> str:
    runs = len(group.records)
    drawn = band and band.for_runs(runs)
    seeds = f" (mean{f' and {drawn.name}' if drawn else ''} of {runs})" * (runs > 1)
    if given is not None:  # the caption will say what the band is, so the legend only tells of an exception
        return given + seeds * (drawn != band)
    # A folder's name may tell of settings, but hardly of these.
    unnamed = listed(
        {key: x for key, x in group.differences.items() if key in NOT_SETTINGS and str(x) not in group.name}
    )
    return (f"{group.name}: {unnamed}" if unnamed else group.name)[:300] + seeds


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def _curves(record: Record, along: str) -> dict[Chart, Curve]:
    tables: dict[str, Columns] = {name: record.table(name) for name in {chart.table for chart in CHARTS}}
    ours = {*UNCHARTED, *(chart.column for chart in CHARTS if chart.table == "metrics")}
    custom = [
        Chart(column, _printable(column), "metrics", column) for column in tables["metrics"] if column not in ours
    ]
    for table_name, prefix, kind in [("episodes", "", "Training"), ("evals", "eval.", "Evaluation")]:
        info = [column for column in tables[table_name] if column.startswith(INFO)]
        custom += [Chart(prefix + x, f"{kind} {_printable(x.removeprefix(INFO))}", table_name, x) for x in info]
    curves = {}
    for chart in (*CHARTS, *custom):
        table = tables[chart.table]
        if chart.column in table and along in table:
            values = chart.derive(table[chart.column], record)
            if (known := np.isfinite(values)).any():
                curves[chart] = _averaged(table[along][known], values[known])
    return curves


def _averaged(x: Numbers, y: Numbers) -> Curve:
    if len(x) <= POINTS:
        return x, y
    bins = (x * (POINTS / max(x.max(), 1e-9))).astype(int).clip(0, POINTS - 1)
    counts = np.bincount(bins)
    return np.bincount(bins, x)[counts > 0] / counts[counts > 0], np.bincount(bins, y)[counts > 0] / counts[counts > 0]


def _draw_group(axes: Axes, curves: Sequence[Curve], band: Band | None, colour: str, dashes: str) -> None:
    if not curves:
        return
    x = max((x for x, _ in curves), key=lambda x: x[-1])
    # A run counts up to where it ended, give or take the spacing of the points.
    slack = x[-1] / min(len(x), POINTS / 4) / 2
    ys = np.array([np.where(x <= xs[-1] + slack, np.interp(x, xs, y), np.nan) for xs, y in curves])
    if band and len(curves) > 1:
        low, high = _edges(ys, band)
        axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
        if len(x) == 1:  # a band would have no width
            axes.vlines(x, low, high, color=colour, alpha=0.3, linewidth=6)
    axes.plot(x, np.nanmean(ys, 0), color=colour, linestyle=dashes, marker="o" if len(x) <= 12 else "", markersize=4)


def _edges(ys: Numbers, band: Band) -> Numbers:
    """At each point, of the runs that got so far."""
    edges, present = np.zeros((2, ys.shape[1])), np.isfinite(ys)
    for count in np.unique(counts := present.sum(0)):
        points = counts == count
        edges[:, points] = band.for_runs(count).edges(ys[present[:, points.argmax()]][:, points])
    return edges
