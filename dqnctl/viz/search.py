"""Plots of a search for settings."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dqnctl.viz.curves import COLOURS, saving


def write_history(trials: Sequence[tuple[int, float, bool]], objective: str, minimize: bool, out: Path) -> None:
    """Each trial is its number, its score, and whether it was pruned."""
    with saving(out, lambda: Figure((7, 4), layout="constrained")) as figure:
        axes = figure.add_subplot(xlabel="Trial", ylabel=f"Evaluation {objective}")
        for pruned, label, marker, colour in [(False, "finished", "o", COLOURS[0]), (True, "pruned", "x", "#777777")]:
            points = [trial[:2] for trial in trials if trial[2] == pruned]
            axes.scatter(
                [x for x, _ in points], [y for _, y in points], label=label, marker=marker, color=colour, zorder=3
            )
        finished = [trial for trial in trials if not trial[2]]
        best = list(accumulate((score for _, score, _ in finished), min if minimize else max))
        axes.step([number for number, _, _ in finished], best, where="post", color=COLOURS[1], label="best so far")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        figure.legend(loc="outside upper center", ncols=3, frameon=False)


def write_importance(shares: Mapping[str, float], out: Path) -> None:
    with saving(out, lambda: Figure((7, 1.3 + 0.4 * len(shares)), layout="constrained")) as figure:
        axes = figure.add_subplot(xlabel="Share in what sets the best quarter of trials apart", xlim=(0, 1))
        axes.barh(list(shares)[::-1], list(shares.values())[::-1], color=COLOURS[0], zorder=3)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
