"""Performance profiles (Agarwal et al. 2021): the share of runs that score above each threshold."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from dqnctl.viz.curves import Curve, Numbers, figure_with_legend, line_style, saving


class Profile(NamedTuple):
    label: str
    thresholds: Numbers
    shares: Numbers
    band: Curve | None  # its lower and upper edge


def write_profiles(profiles: Sequence[Profile], scale: str, out: Path) -> None:
    def make() -> Figure:
        return figure_with_legend([profile.label for profile in profiles], 5.5, 3.4)

    with saving(out, make) as figure:
        axes = figure.add_subplot(xlabel=scale, ylabel="Runs that score higher", ylim=(-0.02, 1.02))
        for index, (_, thresholds, shares, band) in enumerate(profiles):
            colour, dashes = line_style(index)
            if band:
                axes.fill_between(thresholds, *band, step="post", color=colour, alpha=0.2, linewidth=0)
            axes.step(thresholds, shares, where="post", color=colour, linestyle=dashes)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
