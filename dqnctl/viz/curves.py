"""Learning curves."""

import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from dqnctl.core.files import replacing
from dqnctl.loggers.csv_log import Columns
from dqnctl.loggers.records import NOT_SETTINGS, Group, Record, listed
from dqnctl.tasks.bandit import ODDS

POINTS = 80  # that a curve is averaged down to
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000")  # Okabe and Ito's
DASHES = ("-", "--", ":", "-.")
STYLE = {
    "text.parse_math": False,  # a run's name may hold a dollar sign
    "text.usetex": False,
    "svg.fonttype": "none",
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
    title: str
    table: str
    column: str
    derive: Callable[[Numbers, Record], Numbers] = lambda column, _: column


def _regrets(arms: Numbers, record: Record) -> Numbers:
    odds = np.array(record.settings.get("env.kwargs.odds", ODDS), float)
    return odds.max() - odds[arms.astype(int)]


CHARTS = (
    Chart("Training return", "episodes", "return"),
    Chart("Evaluation return", "evals", "mean"),
    Chart("Expected regret", "episodes", "arm", lambda arms, record: _regrets(arms, record).cumsum()),
    Chart(
        "Share of pulls on the best arm", "episodes", "arm", lambda arms, record: 1.0 * (_regrets(arms, record) == 0)
    ),
    Chart("Loss", "metrics", "loss"),
    Chart("Mean Q-value", "metrics", "q_mean"),
    Chart("Epsilon", "metrics", "epsilon"),
)
UNCHARTED = (  # our other columns of metrics.csv
    *("step", "updates", "seconds", "steps_per_second"),
    *("lr", "beta", "gamma", "n_step", "temperature", "exploring_return", "greedy_return"),
)


def write_plot(groups: Sequence[Group], out: Path, by_time: bool) -> None:
    with saving(out, lambda: draw(groups, by_time)):
        pass


@contextmanager
def saving(out: Path, make: Callable[[], Figure]) -> Iterator[Figure]:
    """A figure in our style, which is written once it has been drawn on."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # that the font lacks, in a run's name
        yield (figure := make())
        with replacing(out) as partial:
            figure.savefig(partial, format=out.suffix[1:].lower(), dpi=110)


def draw(groups: Sequence[Group], by_time: bool) -> Figure:
    """A line for each group. Of several seeds it is the mean, in a band from the lowest to the highest."""
    found = [[_curves(record, "seconds" if by_time else "step") for record in group.records] for group in groups]
    drawn = dict.fromkeys(chart for runs in found for curves in runs for chart in curves)
    charts = [*(chart for chart in CHARTS if chart in drawn), *(x for x in drawn if x not in CHARTS)] or [CHARTS[0]]
    columns = 2 if len(charts) == 4 else min(3, len(charts))
    rows, width = math.ceil(len(charts) / columns), max(5, 3.9 * columns)
    labels = [_label(group, int(9 * width)) for group in groups]
    per_row = max(1, min(len(labels), int(9 * width) // (6 + max(map(len, labels)))))
    legend_lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / per_row)
    figure = Figure((width, 2.9 * rows + 0.25 * legend_lines + 0.2), layout="constrained")
    styles = [(COLOURS[i % len(COLOURS)], DASHES[i // len(COLOURS) % len(DASHES)]) for i in range(len(groups))]
    end = max((x[-1] for runs in found for curves in runs for x, _ in curves.values()), default=1)
    for place, chart in enumerate(charts, 1):
        axes = figure.add_subplot(rows, columns, place, xlabel="Seconds" if by_time else "Steps")
        axes.set_title(chart.title, loc="left")
        for runs, style in zip(found, styles, strict=True):
            _draw_group(axes, [curves[chart] for curves in runs if chart in curves], *style)
        axes.set_xlim(0, 1.03 * end)
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(6, steps=[1, 2, 5, 10]))
    handles = [Line2D([], [], color=colour, ls=dashes, linewidth=2.5) for colour, dashes in styles]
    figure.legend(handles, labels, loc="outside upper center", ncols=per_row, frameon=False)
    return figure


def _label(group: Group, width: int) -> str:
    seeds = f" (mean and range of {len(group.records)})" * (len(group.records) > 1)
    # A folder's name may tell of settings, but hardly of these.
    unnamed = listed(
        {key: x for key, x in group.differences.items() if key in NOT_SETTINGS and str(x) not in group.name}
    )
    name = f"{group.name}: {unnamed}" if unnamed else group.name
    return textwrap.fill(_printable(name[:300]) + seeds, width)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def _curves(record: Record, along: str) -> dict[Chart, Curve]:
    tables: dict[str, Columns] = {name: record.table(name) for name in {chart.table for chart in CHARTS}}
    ours = {*UNCHARTED, *(chart.column for chart in CHARTS if chart.table == "metrics")}
    custom = [Chart(_printable(column), "metrics", column) for column in tables["metrics"] if column not in ours]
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


def _draw_group(axes: Axes, curves: Sequence[Curve], colour: str, dashes: str) -> None:
    if not curves:
        return
    x = max((x for x, _ in curves), key=lambda x: x[-1])
    # A run counts up to where it ended, give or take the spacing of the points.
    slack = x[-1] / min(len(x), POINTS / 4) / 2
    ys = np.array([np.where(x <= xs[-1] + slack, np.interp(x, xs, y), np.nan) for xs, y in curves])
    if len(curves) > 1:
        axes.fill_between(x, np.nanmin(ys, 0), np.nanmax(ys, 0), color=colour, alpha=0.2, linewidth=0)
    if len(x) == 1:  # a band would have no width
        axes.vlines(x, np.nanmin(ys), np.nanmax(ys), color=colour, alpha=0.3, linewidth=6)
    axes.plot(x, np.nanmean(ys, 0), color=colour, linestyle=dashes, marker="o" if len(x) <= 12 else "", markersize=4)
