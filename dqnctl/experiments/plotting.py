"""Figures of many runs."""

from collections.abc import Iterable
from pathlib import Path

from dqnctl.core.outputs import output_path


def plot(
    runs: str | Path | Iterable[str | Path], out: str | Path, by_time: bool = False, overwrite: bool = False
) -> None:
    """Draws learning curves as PNG, SVG or PDF. Runs that differ only in their seed share a line and a band."""
    from dqnctl.loggers.records import find_records, grouped
    from dqnctl.viz.curves import write_plot

    groups = grouped(find_records([runs] if isinstance(runs, str | Path) else runs))
    write_plot(groups, output_path(out, (".png", ".svg", ".pdf"), overwrite), by_time)
