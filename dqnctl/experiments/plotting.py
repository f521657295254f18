"""Figures of many runs."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dqnctl.core.outputs import output_path
from dqnctl.core.progress import RunWarning
from dqnctl.errors import InputError

if TYPE_CHECKING:
    from dqnctl.viz.profiles import Profile

BANDS = ("range", "interval", "none")


def plot(
    runs: str | Path | Iterable[str | Path],
    out: str | Path,
    by_time: bool = False,
    overwrite: bool = False,
    panels: Sequence[str] = (),
    labels: Sequence[str] = (),
    band: str | None = None,
    profile: bool = False,
) -> None:
    """Draws learning curves as PNG, SVG or PDF. Runs that differ only in their seed share a line and a band.

    `panels` picks the charts, and `labels` names the lines in their order. `band` is `range`, `interval` or `none`.
    With `profile`, it draws a performance profile of each of `runs` over its envs instead.
    """
    from dqnctl.experiments import statistics
    from dqnctl.loggers.records import find_records, grouped
    from dqnctl.viz import curves, profiles

    paths = [Path(path) for path in ([runs] if isinstance(runs, str | Path) else runs)]
    panels, labels = ([names] if isinstance(names, str) else names for names in (panels, labels))
    if band not in (*BANDS, None):
        raise InputError(f"The band is one of {', '.join(BANDS)}, not {band!r}.")
    out = output_path(out, (".png", ".svg", ".pdf"), overwrite)
    if profile:
        if by_time or panels or band == "range":
            raise InputError("A profile is one chart of final scores. It takes no --time, --panels or --band range.")
        _require_one_each(labels, [str(path) for path in paths])
        profiles.write_profiles(*_profiles(paths, labels, with_interval=band != "none"), out)
        return
    groups = grouped(find_records(paths))
    _require_one_each(labels, [group.name for group in groups])
    interval = curves.Band("95% interval", statistics.mean_interval, statistics.FEWEST_FOR_INTERVAL)
    chosen = {"range": curves.RANGE, "interval": interval, "none": None}[band or "range"]
    curves.write_plot(groups, out, by_time, curves.Layout(panels, labels, chosen))


def _require_one_each(labels: Sequence[str], lines: list[str]) -> None:
    if labels and len(labels) != len(lines):
        raise InputError(f"Give one --label for each of the {len(lines)} lines, in this order: {'; '.join(lines)}.")


def _profiles(paths: list[Path], labels: Sequence[str], with_interval: bool) -> tuple[list["Profile"], str]:
    """Also gives the name of the scale that the scores are on."""
    import numpy as np

    from dqnctl.experiments import statistics
    from dqnctl.viz.profiles import Profile

    methods, normalized = zip(*map(_final_scores, paths), strict=True)
    envs = dict.fromkeys(env for method in methods for env in method)
    for path, method in zip(paths, methods, strict=True):
        if missing := [env for env in envs if env not in method]:
            raise InputError(f"Profiles compare over the same envs, and {path} has no finished run on {missing[0]}.")
    scaled = methods if all(normalized) else statistics.scaled_by_task(methods)
    thresholds = np.unique([score for method in scaled for runs in method.values() for score in runs])
    # Each share holds from its threshold to the next, so one more on the left shows where all runs are above.
    thresholds = np.insert(thresholds, 0, thresholds[0] - 0.05 * (np.ptp(thresholds) or 1))
    names = [path.resolve().name for path in paths]
    names = [*labels] or (names if len({*names}) == len(names) else [str(path) for path in paths])
    profiles = []
    for name, scores in zip(names, scaled, strict=True):
        has_interval = statistics.has_interval(scores)
        band = statistics.profile_interval(scores, thresholds) if with_interval and has_interval else None
        label = name + " (too few runs for an interval)" * (with_interval and not has_interval)
        profiles.append(Profile(label, thresholds, statistics.profile(scores, thresholds), band))
    return profiles, "Human-normalised score" if all(
        normalized
    ) else "Return, from each env's worst run (0) to its best (1)"


def _final_scores(path: Path) -> tuple[dict[str, list[float]], bool]:
    """By env, and whether they are human-normalised. Each env may have settings of its own."""
    from dqnctl.experiments.report import report

    found = report(path)
    if found["left_out"]:
        warnings.warn(f"Left out, for lack of a final evaluation: {', '.join(found['left_out'])}", RunWarning, 2)
    scores: dict[str, list[float]] = {}
    for group in found["groups"]:
        for env in group["envs"]:
            if env in scores:
                raise InputError(
                    f"{path} holds more than one experiment on {env}. A profile takes one folder for each method, "
                    f"as in `{path}/*`."
                )
            scores[env] = [run["score"] for run in group["scores"] if run["env"] == env]
    return scores, found["human_normalized"]
