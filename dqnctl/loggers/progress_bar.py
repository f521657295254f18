"""A progress bar for scripts and notebooks."""

import sys
import time

from dqnctl.core.formatting import clock, format_number
from dqnctl.core.progress import Progress, Result, Watcher

CELLS, COLUMNS = 20, 79
SECONDS_BETWEEN_UPDATES = 0.2


class ProgressBar(Watcher):
    """One line on standard error that is written over. Terminals and Jupyter both show that, with no widgets."""

    _drawn_at = 0.0

    def logged(self, progress: Progress) -> None:
        if time.monotonic() - self._drawn_at >= SECONDS_BETWEEN_UPDATES or progress.steps >= progress.budget:
            self._drawn_at, filled = time.monotonic(), min(CELLS, CELLS * progress.steps // progress.budget)
            score = "-" if progress.recent_return is None else format_number(progress.recent_return)
            line = f"[{'#' * filled:{CELLS}}] {progress.steps:,}/{progress.budget:,}  return {score}"
            line += f"  {clock(progress.seconds_left)} left"
            print(f"\r{line:{COLUMNS}}", end="", file=sys.stderr, flush=True)

    def finish(self, result: Result) -> None:
        print("", *result.sentences(), sep="\n", file=sys.stderr)
