"""A report as text, Markdown, LaTeX or CSV."""

import csv
import io
import re
from typing import Any

from dqnctl.config.identity import shown
from dqnctl.core.formatting import format_number

Cells = list[list[str]]

LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # which the end of the row before would take for its own
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
)
NUMBER = r"-?\d[\d,]*\.?\d*(?:e[-+]\d+)?"


def as_text(report: dict[str, Any], markdown: bool) -> str:
    return "\n\n".join(part if isinstance(part, str) else _aligned(part, markdown) for part in _parts(report))


def as_latex(report: dict[str, Any]) -> str:
    """Each table is a `tabular` with the rules of booktabs, and the sentences between them are comments."""
    parts = ["These tables need \\usepackage{booktabs}.", *_parts(report)]
    return "\n".join(f"% {_one_line(part)}" if isinstance(part, str) else _tabular(part) for part in parts).rstrip()


def _parts(report: dict[str, Any]) -> list[str | Cells]:
    groups, metric = report["groups"], report["scored_by"]
    kinds = {"final": "final evaluation", "area": "mean height of the evaluation curve"}
    what = kinds.get(report["metric"], f"evaluation {report['evaluation']!r}") + f", by {metric}" * (metric != "return")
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
        parts.append("A run is cut short if an episode of that evaluation reached eval.max_steps.")
    numbers = [row[0] for row in summary[1:]]
    if names := _info_names(report):
        means = [
            [name, *(format_number(x["info"][name]) if name in x["info"] else "" for x in groups)] for name in names
        ]
        parts += ["The mean of each number in the env's info:", [["Info", *numbers], *means]]
    if baselines := [
        [
            number,
            x["name"],
            format_number(x["mean"]),
            format_number(x["difference"]),
            f"{x['runs_above']} of {group['runs']}",
        ]
        for number, group in zip(numbers, groups, strict=True)
        for x in group["baselines"]
    ]:
        heading = ["", "Baseline", "Its mean", "Group less baseline", "Runs above it"]
        parts += ["Baselines, on the same episodes:", [heading, *baselines]]
    if keys := list(groups[0]["settings"]):
        differences = [[key, *(_shown(group["settings"][key]) for group in groups)] for key in keys]
        parts += ["What differs:", [["Setting", *numbers], *differences]]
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
        # More of a number from `info` need not be better.
        short, verb = ("beats", "beats") if metric == "return" else ("above", f"has a higher {metric} than")
        heading = ["", "Group", *(f"{short} {number}" for number in numbers)]
        parts += [f"The probability that a run of one group {verb} a run of another:", [heading, *probabilities]]
    return [*parts, *filter(None, [report["credit"]])]


def as_csv(report: dict[str, Any]) -> str:
    columns, text = ["name", "runs", "mean", "iqm", "ci_low", "ci_high", "interval", "cut_short"], io.StringIO()
    rows: list[list[Any]] = [[*columns, "envs", "fewest_steps", "most_steps", *report["groups"][0]["settings"]]]
    rows += [
        [*(group[name] for name in columns), ", ".join(group["envs"]), *group["steps"], *group["settings"].values()]
        for group in report["groups"]
    ]
    for name in _info_names(report):
        column = [f"info.{name}", *(group["info"].get(name) for group in report["groups"])]
        rows = [[*row, cell] for row, cell in zip(rows, column, strict=True)]
    # A spreadsheet would take text that begins like this for a formula.
    safe = [[re.sub(r"^(?=\s*[=+\-@])", "'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    csv.writer(text, lineterminator="\n").writerows(safe)
    return text.getvalue().rstrip()


def _info_names(report: dict[str, Any]) -> list[str]:
    return list(dict.fromkeys(name for group in report["groups"] for name in group["info"]))


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _tabular(rows: Cells) -> str:
    columns = zip(*rows[1:], strict=True)
    sides = "".join("r" if all(re.fullmatch(f"({NUMBER}%?)?", cell) for cell in column) else "l" for column in columns)
    heading, *body = (" & ".join(map(_in_latex, row)) + r" \\" for row in rows)
    lines = [
        rf"\begin{{tabular}}{{{sides}}}",
        r"\toprule",
        heading,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _in_latex(cell: str) -> str:
    text = _one_line(cell).translate(LATEX)
    if re.fullmatch(rf"{NUMBER}( to {NUMBER} \(.*\))?", cell):
        return re.sub(r"(?<!e)-", "$-$", text)
    return re.sub(r"([-',])(?=\1)", r"\1{}", text)  # or two would join into a dash or a quotation mark


def _shown(value: Any) -> str:
    return "" if value is None else shown(value)


def _aligned(rows: Cells, markdown: bool) -> str:
    rows = [[_one_line(cell) for cell in row] for row in rows]
    if markdown:
        rows = [[re.sub(r"([\\`*\[\]<>|$&~!]|\b_|_\b)", r"\\\1", cell) for cell in row] for row in rows]
    widths = [max(3 * markdown, *map(len, column)) for column in zip(*rows, strict=True)]
    if markdown:
        rows.insert(1, ["-" * width for width in widths])
    lines = [(" | " if markdown else "  ").join(map(str.ljust, row, widths)) for row in rows]
    return "\n".join(f"| {line} |" if markdown else line.rstrip() for line in lines)
