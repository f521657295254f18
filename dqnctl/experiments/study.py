"""A study's folder: what it was started with, and which of the files there are the study's to use or replace."""

import sqlite3
from contextlib import closing
from hashlib import sha256
from itertools import chain, count
from pathlib import Path
from typing import Any
from urllib.parse import quote

import optuna

from dqnctl.checkpointing.header import read_header
from dqnctl.config import schema
from dqnctl.config.fields import flat, scope_of
from dqnctl.config.layer import Layer
from dqnctl.config.presets import stack
from dqnctl.config.scopes import Defines
from dqnctl.core import folder as folders
from dqnctl.core.files import write_text
from dqnctl.errors import InputError
from dqnctl.experiments.space import as_overrides
from dqnctl.loggers.manifest import read_manifest
from dqnctl.training.jobs import Job

NAME = "dqnctl"  # of the study within its database
WINNER, HISTORY, IMPORTANCE, TRIALS, FINALS = OUTPUTS = "best.yaml", "history.png", "importance.png", "trials", "finals"


def claim(out: Path | None, name: str) -> Path:
    """The folder of the study that is in `out`, or else of a new one."""
    if out and (out / folders.STUDY).exists():
        _refuse_other_database(out / folders.STUDY)
        return out
    if out and (taken := [output for output in OUTPUTS if (out / output).exists()]):
        raise InputError(f"A study in {out} would overwrite {taken[0]}. Give another --out.")
    return folders.create(out, name, lambda new: (new / folders.STUDY).touch())


class StudyFolder:
    def __init__(self, path: Path) -> None:
        """The caller has claimed the folder, and locked it."""
        self.path, storage = path, f"sqlite:///{quote(str((path / folders.STUDY).resolve()))}"
        self.study = optuna.create_study(storage=storage, study_name=NAME, direction="maximize", load_if_exists=True)

    def require_settings(self, settings: dict[str, Any], tune: schema.Tune) -> None:
        """Trials compare only if they share all that defines the task and the experiment."""
        asked = {"settings": settings, "tune": tune.model_dump(mode="json")}
        earlier = self.study.user_attrs.get("asked", asked)
        changes = _changes(self.path, earlier["settings"], settings)
        if refused := _defining(changes) + ["tune has changed"] * (schema.Tune(**earlier["tune"]) != tune):
            raise InputError(
                f"The study in {self.path} was started with other settings: {'; '.join(refused)}. Give another --out."
            )
        self.study.set_user_attr("asked", earlier)

    def require_code(self, fingerprints: dict[str, str]) -> None:
        """A study of version 0.3.0 has the fingerprints only in its trials."""
        earlier = self.study.user_attrs.get("code") or read_manifest(self.trial_folder(0)).get("code", {})
        if changed := [place for place, fingerprint in earlier.items() if fingerprints.get(place) != fingerprint]:
            raise InputError(
                f"{changed[0]} has changed since the study in {self.path} was started, so new trials would not compare "
                "with the earlier ones. Undo the change, or give another --out."
            )
        self.study.set_user_attr("code", fingerprints)

    def refuse_other_trials(self) -> None:
        """A worker would go on with any run that it finds in the folder of a trial that is still to come."""
        trials = self.study.get_trials(False)
        begun = {str(trial.number) for trial in trials if trial.state != optuna.trial.TrialState.WAITING}
        for folder in sorted(self.path.glob(f"{TRIALS}/[0-9]*")):
            if folder.name.isdigit() and folder.name not in begun:
                raise _not_ours(folder)

    def trial_folder(self, trial: int) -> Path:
        return self.path / TRIALS / str(trial)

    def final(self, trial: int, settings: dict[str, Any]) -> Job:
        """A finalist's run, which goes on if the study had begun it."""
        folder = self.path / FINALS / f"trial-{trial}" / f"seed-{settings['run']['seed']}"
        if not folders.holds_run(folder) or self.score(folder) is not None:
            return Job(folder, settings)
        train_state = read_header(folders.find_state(folder)).train_state
        if not train_state or _defining(changes := _changes(folder, train_state.asked, settings)):
            raise _not_ours(folder)
        return Job(folder, settings, as_overrides({key: now for key, (_, now) in changes.items()}))

    def score(self, final: Path) -> float | None:
        """As it was when that run ended, whatever has become of its folder since."""
        return self.study.user_attrs.get(final.relative_to(self.path).as_posix())

    def set_score(self, final: Path, score: float) -> None:
        self.study.set_user_attr(final.relative_to(self.path).as_posix(), score)

    def write_winner(self, preset: str) -> Path:
        """Into best.yaml or, where the user has edited that, into best-2.yaml and so on."""
        written = {*self.study.user_attrs.get("written", []), _digest(preset)}
        paths = chain([best := self.path / WINNER], (best.with_stem(f"best-{number}") for number in count(2)))
        path = next(x for x in paths if not x.exists() or _digest(x.read_text("utf-8", "replace")) in written)
        self.study.set_user_attr("written", sorted(written))
        write_text(path, preset)
        return path


def _refuse_other_database(path: Path) -> None:
    """Optuna would add its tables, or a study, to any."""
    try:
        with closing(sqlite3.connect(path)) as database:
            is_empty = not database.execute("SELECT name FROM sqlite_master").fetchall()
            is_ours = is_empty or database.execute("SELECT study_name FROM studies").fetchall() in ([], [(NAME,)])
    except sqlite3.Error:
        is_ours = False
    if not is_ours:
        raise InputError(f"{path} is not a study of dqnctl's, or is damaged. Give another --out.")


def _changes(folder: Path, before: dict[str, Any], now: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Read through the schema, so that a setting which is newer than the study counts with its default."""
    old, new = (
        dict(flat(stack([Layer(str(folder), values, from_user=False)]).config.model_dump(mode="json")))
        for values in (before, now)
    )
    return {key: (old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)}


def _defining(changes: dict[str, tuple[Any, Any]]) -> list[str]:
    return [
        f"{key} was {before} and is now {now}"
        for key, (before, now) in changes.items()
        if scope_of(key).defines is not Defines.EXECUTION
    ]


def _not_ours(folder: Path) -> InputError:
    return InputError(f"The study needs {folder}, which holds something else. Move that away, and run this again.")


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()
