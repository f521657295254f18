"""One preset on several seeds, and perhaps several envs, in one folder."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from dqnctl.config.layer import Layer, read_overrides
from dqnctl.config.presets import stack
from dqnctl.core import folder as folders
from dqnctl.core import user_code
from dqnctl.core.files import write_text
from dqnctl.core.progress import Watcher
from dqnctl.distributed.cluster import refuse_unreachable
from dqnctl.errors import InputError
from dqnctl.experiments.pool import open_pool
from dqnctl.planning.continuation import job_overrides
from dqnctl.planning.plan import plan_run, plan_settings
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
    preset: str | Path,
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
    members, overrides = Members(), list(overrides)
    for env in dict.fromkeys(envs) or [""]:
        values = plan_run(preset, [f"env.id={env}"] * bool(env) + overrides).values()
        place = re.sub(r"[^\w-]+", "-", env.rpartition(":")[2]) + "/" if len({*envs}) > 1 else ""
        for seed in seeds or [values["run"]["seed"]]:
            members[f"{place}seed-{seed}"] = values | {"run": values["run"] | {"seed": seed}}
    if len(members) < len({*envs} or [0]) * len({*seeds} or [0]):
        raise InputError("Two of the envs have the same name, and would share a folder. Train them one by one.")
    if resume and out and folders.is_group(out):
        return resume_group(out, _job_overrides(Path(out), members), jobs, watcher, cluster=cluster)
    refuse_unreachable(cluster)
    folder = folders.create(
        None if out is None else Path(out),
        Path(preset).stem,
        lambda new: write_text(new / folders.GROUP, json.dumps(members, indent=1) + "\n"),
    )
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
    group, overrides, watcher = Path(group), list(overrides), watcher or Watcher()
    runs = [Job(group / name, values, overrides) for name, values in members_of(group).items()]
    settings = stack([Layer(str(group / folders.GROUP), runs[0].values, from_user=False), read_overrides(overrides)])
    user_code.trust(settings.named_code, remember=True)
    for job in runs if trust_code else []:
        user_code.trust(stack([Layer(str(group), job.values, from_user=False)]).config.code, remember=False)
    with folders.locked(group), open_pool(plan_settings(settings), len(runs), jobs, cluster, watcher) as pool:
        watcher.note(f"Training {len(runs)} runs in {group}, {pool.size} at a time")
        for job in pool.run(iter(runs), len(runs)):
            if job.error:
                watcher.note(f"{job.folder} failed: {job.error}")
            elif job.result and job.result.eval:
                watcher.note(f"{job.folder}: {job.result.eval} at step {job.result.steps:,}")
    return GroupResult(group, runs, pool.stopped_by)


def members_of(group: Path) -> Members:
    path = group / folders.GROUP
    try:
        members = TypeAdapter(Members).validate_json(path.read_bytes())
    except (OSError, ValueError):
        members = {}
    if not members or not all(re.fullmatch(r"([\w-]+/)?seed-\d+", name) for name in members):
        raise InputError(f"{path} is not a whole list of runs. Each run in the group can still be loaded on its own.")
    return members


def _job_overrides(group: Path, members: Members) -> list[str]:
    earlier = members_of(group)
    if list(earlier) != list(members):
        raise InputError(f"{group} was started with other seeds or envs. Give another --out.")
    return [job_overrides(group, earlier[name], values) for name, values in members.items()][-1]
