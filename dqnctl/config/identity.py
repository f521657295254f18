"""What makes two runs alike: their settings, their code and their history.

`load`, `--resume`, the best weights, groups, studies, `report` and `plot` all go by this. The seed is no part of it,
and neither is any setting that the schema marks as execution.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from dqnctl.config.budget import in_steps
from dqnctl.config.fields import flat, scope_of
from dqnctl.config.kinds import schedules_in
from dqnctl.config.layer import Layer
from dqnctl.config.merge import Settings
from dqnctl.config.migrations import with_earlier_values
from dqnctl.config.scopes import Defines

Code = Mapping[str, str]
"""The SHA-256 of each of the user's files, by its path or its module's name."""


@dataclass(frozen=True)
class Identity:
    settings: dict[str, Any]  # by dotted key, with shares in steps, and the user's files without their folders
    code: Code
    history: tuple[str, ...]  # a phrase for a warm start, and one for each change in mid-run
    seed: int  # which tells the runs of one experiment apart

    @classmethod
    def of(
        cls, values: dict[str, Any], code: Code | None = None, history: Iterable[str] = (), source: object = "a run"
    ) -> "Identity":
        """From settings as they are stored, once migrated. `source` is named if they are broken."""
        # Settings that do not apply are never stored. They are filled in alike for every format, so they never differ.
        config = Settings([Layer(str(source), with_earlier_values(values), from_user=False)]).config
        settings = {
            key: _without_folders(value, config.code)
            for key, value in flat(config.model_dump(mode="json", exclude={"tune": True, "run": {"seed"}}))
            if value != {} and scope_of(key).defines != Defines.EXECUTION
        }
        lengths = {f"{key}.steps": in_steps(x.steps, config.run.steps) for key, x in schedules_in(config)}
        return cls(settings | lengths, code or {}, tuple(history), config.run.seed)

    def digest(self, ignored: Iterable[str] = ()) -> str:
        """Equal for the runs of one experiment, and only for those."""
        settings = {key: value for key, value in self.settings.items() if key not in ignored}
        text = json.dumps([settings, sorted({*self.code.values()}), self.history], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def changed_settings(self, later: "Identity") -> list[str]:
        keys = self.settings | later.settings
        return [key for key in keys if shown(self.settings.get(key)) != shown(later.settings.get(key))]

    def changed_files(self, later: "Identity") -> list[str]:
        """Those of the later code that are new in their content. Code that has only moved is the same."""
        if {*self.code.values()} <= {*later.code.values()}:  # format 2 did not list the files that the code imports
            return []
        return [path for path, digest in later.code.items() if digest not in self.code.values()]

    def differences(self, later: "Identity") -> list[str]:
        """A phrase for each setting that differs, the seed included, and for each file that does."""
        before, now = self.settings | {"run.seed": self.seed}, later.settings | {"run.seed": later.seed}
        keys = self.changed_settings(later) + ["run.seed"] * (self.seed != later.seed)
        phrases = [f"{key} was {shown(before.get(key))} and is now {shown(now.get(key))}" for key in keys]
        return phrases + [f"{path} has changed" for path in self.changed_files(later)]

    def has_same_task(self, later: "Identity", task_files: Iterable[str] = ()) -> bool:
        """Whether their scores can be compared. `task_files` are those of the later code that make up its env."""
        defined = (scope_of(key).defines for key in self.changed_settings(later))
        return Defines.TASK not in defined and {*task_files}.isdisjoint(self.changed_files(later))

    def history_after(self, later: "Identity", step: int) -> list[str]:
        """The history of this run if it goes on as the later one from this step."""
        step = self._within_budget(step)
        # A run that stops at another step is the same up to there, unless a schedule changes with that.
        keys = [key for key in self.changed_settings(later) if key != "run.steps" or step > later.settings[key]]
        changes = [f"{key} was {shown(self.settings.get(key))}" for key in keys]
        if self.changed_files(later):
            changes.append(f"the code was {named_files(self.code, later.code.values())}")
        return [*self.history, *(f"{change} until step {step:,}" for change in changes if step)]

    def warm_start(self, step: int, is_best: bool) -> list[str]:
        """The history of a run that starts from these weights of this run. It is alike for all seeds of this one."""
        weights = "the best weights" if is_best else f"step {self._within_budget(step):,}"
        return [f"warm start from {weights} of a run on {self.settings['env.id']} ({self.digest()[:8]})"]

    def _within_budget(self, step: int) -> int:
        """Streams step together, so each seed passes the budget by a few steps more or less."""
        return min(step, self.settings["run.steps"])


def named_files(code: Code, left_out: Iterable[str] = ()) -> str:
    """Each file by its name and the start of its digest, except for those whose digests are left out."""
    files = {f"{PurePath(path).name} {digest[:8]}" for path, digest in code.items() if digest not in left_out}
    return ", ".join(sorted(files))


def shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _without_folders(value: Any, references: list[str]) -> Any:
    if isinstance(value, list):
        return [_without_folders(entry, references) for entry in value]
    if isinstance(value, dict):
        return {name: _without_folders(entry, references) for name, entry in value.items()}
    if value in references:
        place, _, name = value.rpartition(":")
        return f"{PurePath(place).name}:{name}"
    return value
