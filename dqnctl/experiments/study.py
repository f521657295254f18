"""A study's folder: what it was started with, and which of the files there are the study's to use or replace."""

import sqlite3
from contextlib import closing, suppress
from hashlib import sha256
from itertools import chain, count
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import optuna
from sqlalchemy import NullPool

from dqnctl.checkpointing.header import read_header
from dqnctl.config import schema
from dqnctl.config.identity import Code, Identity
from dqnctl.config.migrations import FORMAT_VERSION, migrated
from dqnctl.core import folder as folders
from dqnctl.core.files import write_text
from dqnctl.core.pinned import PinnedFolder
from dqnctl.errors import InputError
from dqnctl.loggers.manifest import read_manifest
from dqnctl.planning.continuation import job_overrides
from dqnctl.planning.plan import Plan
from dqnctl.training.jobs import Job

NAME = "dqnctl"  # of the study within its database
WINNER, HISTORY, IMPORTANCE, TRIALS, FINALS = OUTPUTS = "best.yaml", "history.png", "importance.png", "trials", "finals"


def started_with(out: Path | None) -> tuple[dict[str, Any], int]:
    """The settings of the study that is in `out`, if there is one, and the format that it stored them in."""
    asked = None
    if out and (out / folders.STUDY).exists() and _holds_study(out / folders.STUDY):
        asked = optuna.load_study(study_name=NAME, storage=_storage(PinnedFolder(out))).user_attrs.get("asked")
    return (_settings(asked), asked.get("format", 2)) if asked else ({}, FORMAT_VERSION)


def claim(out: Path | None, name: str) -> Path:
    """The folder of the study that is in `out`, which `started_with` has checked, or else of a new one."""
    if out and (out / folders.STUDY).exists():
        return out
    if out and (taken := [output for output in OUTPUTS if (out / output).exists()]):
        raise InputError(f"A study in {out} would overwrite {taken[0]}. Give another --out.")
    return folders.create(out, name, lambda new: (new / folders.STUDY).touch())


class StudyFolder:
    def __init__(self, pinned: PinnedFolder, direction: Literal["maximize", "minimize"]) -> None:
        """The caller has claimed the folder, and locked it."""
        self.pinned, storage = pinned, _storage(pinned)
        self.study = optuna.create_study(storage=storage, study_name=NAME, direction=direction, load_if_exists=True)

    @property
    def path(self) -> Path:
        """Where it is now, as it may be renamed while the study runs."""
        return self.pinned.name

    def require_same(self, settings: dict[str, Any], tune: schema.Tune, code: Code) -> None:
        """Trials compare only if they share the settings and the code that define the task and the experiment."""
        attributes = self.study.user_attrs
        asked = attributes.get(
            "asked", {"settings": settings, "tune": tune.model_dump(mode="json"), "format": FORMAT_VERSION}
        )
        # A study of version 0.3.0 has the fingerprints only in its trials.
        earlier_code = attributes.get("code") or read_manifest(self.trial_folder(0)).get("code", {})
        changes = Identity.of(_settings(asked), earlier_code).differences(Identity.of(settings, code))
        if changes := changes + ["tune has changed"] * (schema.Tune(**asked["tune"]) != tune):
            raise InputError(
                f"The study in {self.path} was started with other settings or code, so new trials would not compare "
                f"with the earlier ones: {'; '.join(changes)}. Undo that, or give another --out."
            )
        self.study.set_user_attr("asked", asked)
        self.study.set_user_attr("code", code)

    def refuse_other_trials(self) -> None:
        """A worker would go on with any run that it finds in the folder of a trial that is still to come."""
        trials = self.study.get_trials(False)
        begun = {str(trial.number) for trial in trials if trial.state != optuna.trial.TrialState.WAITING}
        for folder in sorted(self.path.glob(f"{TRIALS}/[0-9]*")):
            if folder.name.isdigit() and folder.name not in begun:
                raise _not_ours(folder)

    def trial_folder(self, trial: int) -> Path:
        return self.path / TRIALS / str(trial)

    def final(self, name: str, plan: Plan) -> Job:
        """A finalist's run, which goes on if the study had begun it."""
        if not folders.holds_run(folder := self.path / name):
            return Job(folder, plan.values())
        train_state = read_header(folders.find_state(folder)).train_state
        if not train_state or Identity.of(train_state.asked).differences(plan.identity()):
            raise _not_ours(folder)
        return Job(folder, train_state.asked, job_overrides(folder, train_state.asked, plan))

    def score(self, final: str) -> float | None:
        """As it was when that run ended, whatever has become of its folder since."""
        return self.study.user_attrs.get(final)

    def set_score(self, final: str, score: float) -> None:
        self.study.set_user_attr(final, score)

    def write_winner(self, preset: str) -> Path:
        """Into best.yaml or, where the user has edited that, into best-2.yaml and so on."""
        written = {*self.study.user_attrs.get("written", []), _digest(preset)}
        paths = chain([best := self.path / WINNER], (best.with_stem(f"best-{number}") for number in count(2)))
        path = next(x for x in paths if not x.exists() or _digest(x.read_text("utf-8", "replace")) in written)
        self.study.set_user_attr("written", sorted(written))
        write_text(path, preset)
        return path


def _storage(folder: PinnedFolder) -> optuna.storages.RDBStorage:
    """Each transaction connects anew, because SQLite cannot write through a connection once its file has moved."""
    engine = {"creator": lambda: sqlite3.connect(folder.path / folders.STUDY), "poolclass": NullPool}
    url = f"sqlite:///{quote(str((folder.path / folders.STUDY).resolve()))}"
    return optuna.storages.RDBStorage(url, engine_kwargs=engine)


def _holds_study(path: Path) -> bool:
    """Refuses any database but an empty one or ours, since Optuna would add its tables, or a study, to it."""
    studies = None
    with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as database:
        has_tables = database.execute("SELECT name FROM sqlite_master").fetchall()
        studies = has_tables and database.execute("SELECT study_name FROM studies").fetchall()
    if studies not in ([], [(NAME,)]):
        raise InputError(f"{path} is not a study of dqnctl's, or is damaged. Give another --out.")
    return bool(studies)


def _settings(asked: dict[str, Any]) -> dict[str, Any]:
    return migrated(asked["settings"], asked.get("format", 2), asked["settings"])


def _not_ours(folder: Path) -> InputError:
    return InputError(f"The study needs {folder}, which holds something else. Move that away, and run this again.")


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()
