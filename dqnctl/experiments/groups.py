"""One preset on several seeds, and perhaps several envs, in one folder."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from dqnctl.config.migrations import FORMAT_VERSION, migrated
from dqnctl.config.presets import Preset, env_name, run_name
from dqnctl.core import folder as folders
from dqnctl.core import user_code
from dqnctl.core.files import write_text
from dqnctl.core.progress import Watcher
from dqnctl.distributed.cluster import refuse_unreachable
from dqnctl.errors import InputError
from dqnctl.experiments.pool import open_pool, placed
from dqnctl.planning.continuation import job_overrides, plan_again, refuse_stranger
from dqnctl.planning.plan import Plan, plan_run, plan_settings
from dqnctl.training.jobs import Job

MAX_RUNS = 10_000

Members = dict[str, dict[str, Any]]
"""Each run's settings, by its folder below the group's."""


@dataclass(frozen=True)
class GroupResult:
    group: Path
    jobs: list[Job]
    stopped_by: str | None  # a signal

    def summary(self) -> dict[str, Any]:
        return {
            "group": str(self.group),
            "runs": [job.result.summary() for job in self.jobs if job.result],
            "failed": {str(job.folder): job.error for job in self.jobs if job.error},
            "stopped_by": self.stopped_by,
        }


def parse_seeds(text: str) -> list[int]:
    """From `0-4`, or `1,3,10-12`."""
    spans = [re.fullmatch(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?", part) for part in text.split(",")]
    ranges = [range(int(span[1]), int(span[2] or span[1]) + 1) for span in spans if span]
    if len(ranges) < len(spans) or not all(ranges) or sum(map(len, ranges)) > MAX_RUNS:
        raise InputError(f"--seeds takes up to {MAX_RUNS:,} seeds, written as 0-4 or 1,3,7, not {text!r}.")
    return list(dict.fromkeys(seed for span in ranges for seed in span))


def train_group(
    preset: Preset,
    overrides: Iterable[str] = (),
    seeds: Sequence[int] = (),
    envs: Sequence[str] = (),
    out: str | Path | None = None,
    jobs: int | None = None,
    watcher: Watcher | None = None,
    resume: bool = False,
    cluster: str | None = None,
) -> GroupResult:
    """Trains each seed on each env. Left out, they are the preset's."""
    out, overrides, watcher = None if out is None else Path(out), list(overrides), watcher or Watcher()
    format, earlier = _read_group(out) if resume and out and folders.is_group(out) else (FORMAT_VERSION, {})
    plans: dict[str, Plan] = {}
    for env in dict.fromkeys(envs) or [""]:
        place = env_name(env) + "/" if len({*envs}) > 1 else ""
        settings = [f"env.id={env}"] * bool(env) + overrides
        asked = next((values for name, values in earlier.items() if name.startswith(place)), None)
        plan = plan_again(preset, settings, asked, format, watcher.note) if asked else plan_run(preset, settings)
        plans |= {f"{place}seed-{seed}": _with_seed(plan, seed) for seed in seeds or [plan.config.run.seed]}
    if len(plans) < len({*envs} or [0]) * len({*seeds} or [0]):
        raise InputError("Two of the envs have the same name, and would share a folder. Train them one by one.")
    if out and earlier:
        if list(earlier) != list(plans):
            raise InputError(f"{out} was started with other seeds or envs. Give another --out.")
        runs = {name: Job(out / name, x, job_overrides(out / name, x, plans[name])) for name, x in earlier.items()}
        return _train(out, runs, jobs, watcher, cluster)
    refuse_unreachable(cluster)
    for folder in [out, *(out / name for name in plans)] if out else []:
        folders.refuse_used(folder)
    listing = json.dumps({"format": FORMAT_VERSION, "runs": {name: x.values() for name, x in plans.items()}}, indent=1)
    name = run_name(preset, plan.config.env.id if len({*envs}) < 2 else "envs")
    folder = folders.create(out, name, lambda new: write_text(new / folders.GROUP, listing + "\n"))
    return resume_group(folder, [], jobs, watcher, cluster=cluster)


def resume_group(
    group: str | Path,
    overrides: Iterable[str] = (),
    jobs: int | None = None,
    watcher: Watcher | None = None,
    trust_code: bool = False,
    cluster: str | None = None,
) -> GroupResult:
    """Finishes what is unfinished. The overrides go to every run."""
    group, overrides = Path(group), list(overrides)
    runs = {name: Job(group / name, values, overrides) for name, values in members_of(group).items()}
    for job in runs.values() if trust_code else []:
        user_code.trust(job.settings().config.code, remember=False)
    return _train(group, runs, jobs, watcher or Watcher(), cluster)


def members_of(group: Path) -> Members:
    return _read_group(group)[1]


def _train(group: Path, runs: dict[str, Job], jobs: int | None, watcher: Watcher, cluster: str | None) -> GroupResult:
    settings = next(iter(runs.values())).settings()
    user_code.trust(settings.named_code, remember=True)
    for job in runs.values():
        if (job.folder / folders.CHECKPOINT).exists():
            refuse_stranger(job.folder, job.values)
    with folders.locked(group) as pinned, open_pool(plan_settings(settings), len(runs), jobs, cluster, watcher) as pool:
        watcher.note(f"Training {len(runs)} runs in {group}, {pool.size} at a time")
        for job in pool.run(placed(runs, pinned), len(runs)):
            if job.error:
                watcher.note(f"{job.folder} failed: {job.error}")
            elif job.result and job.result.eval:
                watcher.note(f"{job.result.run}: {job.result.eval} at step {job.result.steps:,}")
        return GroupResult(pinned.name, list(runs.values()), pool.stopped_by)


def _with_seed(plan: Plan, seed: int) -> Plan:
    run = plan.config.run.model_copy(update={"seed": seed})
    return replace(plan, config=plan.config.model_copy(update={"run": run}))


def _read_group(group: Path) -> tuple[int, Members]:
    """The format that it was started in, and its runs."""
    path = group / folders.GROUP
    try:
        listing = dict(json.loads(path.read_bytes()))
        format, runs = (int(listing["format"]), listing["runs"]) if "format" in listing else (2, listing)
        members = TypeAdapter(Members).validate_python(runs)
    except (OSError, ValueError, TypeError, KeyError):
        members = {}
    if not members or not all(re.fullmatch(r"([\w-]+/)?seed-\d+", name) for name in members):
        raise InputError(f"{path} is not a whole list of runs. Each run in the group can still be loaded by itself.")
    return format, {name: migrated(values, format, asked=values) for name, values in members.items()}
