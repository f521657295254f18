"""Tables of the suite's results, finished or not."""

from collections import defaultdict
from statistics import fmean, median

from tasks.catalog import SPLITS, TASKS


def report(records):
    """A table for each side, set of overrides and units. Of runs that were repeated, the latest counts."""
    groups = defaultdict(lambda: defaultdict(dict))
    for record in records:
        title = " ".join(filter(None, [record["side"], record["units"], *record["overrides"]]))
        groups[title][record["task"]][record["seed"]] = record
    return "\n\n".join(_table(title, groups[title]) for title in sorted(groups))


def _table(title, runs_by_task):
    lines = [f"## {title}", "", _row("Task", "Split", "Runs", "Median", "Lowest", "Best weights", "Seconds")]
    lines.append(_row(*["---"] * 7))
    medians = {}
    for name in filter(runs_by_task.__contains__, TASKS):
        runs = runs_by_task[name].values()
        last, best, seconds = ([run[key] for run in runs if key in run] for key in ("last", "best", "seconds"))
        medians[name] = median(last)
        scores = f"{median(last):.2f}", f"{min(last):.2f}", f"{median(best):.2f}" if best else ""
        lines.append(_row(name, TASKS[name].split, len(runs), *scores, f"{median(seconds):.0f}"))
    lines.append("")
    for split in (*SPLITS, "all"):
        # Beating a published figure on one task must not hide a shortfall on another.
        if scores := [min(1, score) for name, score in medians.items() if split in (TASKS[name].split, "all")]:
            mean = fmean(scores)
            lines.append(f"- {split} ({len(scores)}): mean {mean:.3f}, distance to 1 {1 - mean:.3f}")
    seconds = median(run["seconds"] for runs in runs_by_task.values() for run in runs.values())
    return "\n".join([*lines, f"- median run: {seconds:.0f} s"])


def _row(name, *cells):
    return f"| {name:12} | " + " | ".join(f"{cell:>12}" for cell in cells) + " |"
