"""A report as text, Markdown or CSV."""

import csv
import io
import re
from typing import Any

from dqnctl.config.identity import shown
from dqnctl.core.formatting import format_number

Cells = list[list[str]]


def as_text(report: dict[str, Any], markdown: bool) -> str:
    groups = report["groups"]
    what = "final evaluation" if report["metric"] == "final" else "mean height of the evaluation curve"
    summary = [["", "Group", "Env", "Steps", "Runs", "Mean", "IQM", "Spread"]]
    for number, group in enumerate(groups, 1):
        kind = "95% interval" if group["interval"] == "bootstrap" else "range"
        mean, iqm, low, high = (format_number(group[name]) for name in ("mean", "iqm", "ci_low", "ci_high"))
        steps = " to ".join(f"{count:,}" for count in dict.fromkeys(group["steps"]))
        runs = str(group["runs"]) + f" ({group['cut_short']} cut short)" * bool(group["cut_short"])
        envs = ", ".join(group["envs"])
        summary.append([str(number), group["name"], envs, steps, runs, mean, iqm, f"{low} to {high} ({kind})"])
    parts: list[str | Cells] = [f"Each run's {what}{', human-normalised' * report['human_normalized']}:", summary]
    if any(group["cut_short"] for group in groups):
        parts.append("A run is cut short if an episode of its final evaluation reached eval.max_steps.")
    if keys := list(groups[0]["settings"]):
        differences = [[key, *(_shown(group["settings"][key]) for group in groups)] for key in keys]
        parts += ["What differs:", [["Setting", *(row[0] for row in summary[1:])], *differences]]
    if few := [group for group in groups if group["interval"] == "range"]:
        each = [[run["run"], run["env"], format_number(run["score"])] for group in few for run in group["scores"]]
        parts += ["Too few runs for an interval, so here is each:", [["Run", "Env", "Score"], *each]]
    if any(probability is not None for group in groups for probability in group["beats"]):
        probabilities = [
            [
                str(number),
                group["name"],
                *("" if probability is None else f"{probability:.0%}" for probability in group["beats"]),
            ]
            for number, group in enumerate(groups, 1)
        ]
        heading = ["", "Group", *(f"beats {number}" for number, *_ in probabilities)]
        parts += ["The probability that a run of one group beats a run of another:", [heading, *probabilities]]
    parts += filter(None, [report["credit"]])
    return "\n\n".join(part if isinstance(part, str) else _aligned(part, markdown) for part in parts)


def as_csv(report: dict[str, Any]) -> str:
    columns, text = ["name", "runs", "mean", "iqm", "ci_low", "ci_high", "interval", "cut_short"], io.StringIO()
    rows: list[list[Any]] = [[*columns, "envs", "fewest_steps", "most_steps", *report["groups"][0]["settings"]]]
    rows += [
        [*(group[name] for name in columns), ", ".join(group["envs"]), *group["steps"], *group["settings"].values()]
        for group in report["groups"]
    ]
    # A spreadsheet would take text that begins like this for a formula.
    safe = [[re.sub(r"^(?=\s*[=+\-@])", "'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    csv.writer(text, lineterminator="\n").writerows(safe)
    return text.getvalue().rstrip()


def _shown(value: Any) -> str:
    return "" if value is None else shown(value)


def _aligned(rows: Cells, markdown: bool) -> str:
    rows = [[" ".join(cell.splitlines()) for cell in row] for row in rows]
    if markdown:
        rows = [[re.sub(r"([\\`*\[\]<>|$&~!]|\b_|_\b)", r"\\\1", cell) for cell in row] for row in rows]
    widths = [max(3 * markdown, *map(len, column)) for column in zip(*rows, strict=True)]
    if markdown:
        rows.insert(1, ["-" * width for width in widths])
    lines = [(" | " if markdown else "  ").join(map(str.ljust, row, widths)) for row in rows]
    return "\n".join(f"| {line} |" if markdown else line.rstrip() for line in lines)
