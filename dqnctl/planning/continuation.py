"""Decides whether, and under which settings, a stored run goes on. Nothing here imports torch."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from dqnctl.checkpointing.best import best_in
from dqnctl.checkpointing.header import Header, TrainState, read_header
from dqnctl.config.fields import MACHINE_KEYS, flat, scope_of
from dqnctl.config.identity import Identity, shown
from dqnctl.config.kinds import Section, is_code
from dqnctl.config.layer import Layer, nested, read_overrides
from dqnctl.config.merge import Settings
from dqnctl.config.migrations import FORMAT_VERSION
from dqnctl.config.presets import Preset, load_preset, stack
from dqnctl.config.schema import Config, CustomEntry
from dqnctl.config.scopes import Defines
from dqnctl.core import user_code
from dqnctl.core.folder import CHECKPOINT, load_command
from dqnctl.core.progress import Result
from dqnctl.errors import InputError
from dqnctl.loggers.manifest import read_manifest
from dqnctl.planning.plan import Plan, plan_run, plan_settings


def stored_settings(path: Path, header: Header, overrides: list[str], trust_code: bool) -> Settings:
    """The stored config, with what was `auto` left to this machine again, and then the overrides."""
    auto = header.train_state.auto if header.train_state else MACHINE_KEYS
    this_machine = Layer("this machine", {"run": dict.fromkeys(auto, "auto")}, from_user=False)
    layers = [Layer(str(path), header.config, from_user=False), this_machine, read_overrides(overrides)]
    settings = stack(layers, under_way=bool(header.train_state and header.step))
    user_code.trust(settings.named_code, remember=True)
    if trust_code:
        user_code.trust(settings.config.code, remember=False)
    return settings


def refuse_changes(settings: Settings, may_change: Callable[[str], bool], why: str) -> None:
    """The user's code may always be named anew, in case it has moved."""
    for key, source in settings.provenance.items():
        if source.chosen and not may_change(key):
            value = settings.value(key)
            is_judged_by_its_keys = isinstance(source.inherited, dict) and isinstance(value, Section)
            if not is_judged_by_its_keys and not _has_moved(source.inherited, value, settings.config):
                raise settings.error(f"{key} {why}", key)


def plan_continuation(path: Path, header: Header, overrides: list[str], trust_code: bool) -> Plan:
    settings = stored_settings(path, header, overrides, trust_code)
    if header.train_state:
        warm_start = "To start a new run from its weights, load a weights file such as last.safetensors."
        why = f"cannot change, as the stored state would not fit. {warm_start}"
        refuse_changes(settings, lambda key: not scope_of(key).fixed, why)
    plan = plan_settings(settings)
    if header.train_state and not plan.config.run.checkpoint_every:
        raise settings.error("a run that has a checkpoint keeps it up to date.", "run.checkpoint_every")
    if plan.spaces != header.spaces:
        raise InputError(f"{plan.config.env.id} has other observations or actions than the agent was trained on.")
    # A GPU that the run once asked for need not be here. One that is asked for now must be.
    return replace(plan, any_device=not any(text.startswith("run.device") for text in overrides))


def plan_again(
    preset: Preset, overrides: list[str], asked: dict[str, Any], format: int, note: Callable[[str], None]
) -> Plan:
    """The plan of a command that may have started a run before, which then stored `asked` in this format.

    Defaults may have changed since an earlier format. So what the command leaves unset stays as that run has it.
    """
    if format >= FORMAT_VERSION:
        return plan_run(preset, overrides)
    defaults = nested({key: value for key, value in flat(asked) if scope_of(key).defines != Defines.EXECUTION})
    plan = plan_run(preset, overrides, defaults)
    kept, today = Identity.of(plan.values()), Identity.of(load_preset(preset, overrides).config.model_dump(mode="json"))
    if keys := [key for key in kept.changed_settings(today) if key in dict(flat(plan.values()))]:
        listed = ", ".join(f"{key}={shown(kept.settings.get(key))}" for key in keys)
        note(f"An earlier dqnctl started this run with {listed}. It keeps what the command leaves unset.")
    return plan


def job_overrides(folder: Path, asked: dict[str, Any], plan: Plan) -> list[str]:
    """What takes the run that was started with `asked` to this plan, for `train --resume`.

    That is how it is run, and where its code lies. Any other difference is refused.
    """
    header = read_header(folder / CHECKPOINT) if (folder / CHECKPOINT).exists() else None
    before, given, code = dict(flat(asked)), dict(flat(plan.values())), plan.config.code
    moved = [key for key, value in given.items() if value != before.get(key) and _names_code(value, code)]
    # An edit in place is reported as the run goes on. Other code in another place is another run's.
    earlier = Identity.of(asked, header.code if header and moved else None)
    if differences := earlier.differences(plan.identity()):
        raise InputError(
            f"{folder} was started with other settings: {'; '.join(differences)}. Give another --out, or change them "
            f"on purpose with `{load_command(folder)} KEY=VALUE`."
        )
    if header and header.train_state:
        before = dict(flat(header.config)) | {f"run.{key}": "auto" for key in header.train_state.auto}
    changed = [key for key in given if scope_of(key).defines == Defines.EXECUTION and given[key] != before.get(key)]
    return [f"{key}={json.dumps(given[key], ensure_ascii=False)}" for key in dict.fromkeys(changed + moved)]


def refuse_stranger(folder: Path, values: dict[str, Any]) -> None:
    """A group or a study goes on only with a run that was started with the settings that it has for that folder."""
    if not (train_state := read_header(folder / CHECKPOINT).train_state):
        return
    found, expected = dict(flat(train_state.asked)), dict(flat(values))
    keys = [key for key in found | expected if scope_of(key).defines != Defines.EXECUTION]
    if train_state.first_format < FORMAT_VERSION:  # its `asked` includes the overrides of `load GROUP`
        keys = [key for key in keys if key in found and key in expected and (scope_of(key).fixed or key == "env.id")]
    for key in keys:
        if found.get(key) != expected.get(key):
            raise InputError(
                f"{folder} holds another run than the one that belongs there: its {key} is {shown(found.get(key))}, "
                f"not {shown(expected.get(key))}. Move it away."
            )


def reached_return(config: Config, train_state: TrainState, step: int) -> bool:
    goal, evaluation = config.run.stop_at_return, train_state.evaluation
    return bool(goal is not None and evaluation and train_state.evaluated_step == step and evaluation.mean >= goal)


def finished(folder: Path, header: Header, config: Config) -> Result | None:
    """The run's result, if it has nothing left to do."""
    train_state, step = header.train_state, header.step
    assert train_state
    final = train_state.evaluation if train_state.evaluated_step == step else None
    if read_manifest(folder).get("stopped_by") not in ("steps", "return"):  # its folder has yet to be put in order
        return None
    has_same_task = header.identity().has_same_task(Identity.of(config.model_dump(mode="json")))
    if has_same_task and reached_return(config, train_state, step):
        stopped_by = "return"
    elif step >= config.run.steps and (final or not config.eval.episodes) and train_state.logged_step == step:
        stopped_by = "steps"
    else:
        return None
    return Result(
        folder, step, train_state.updates, train_state.episodes, train_state.seconds, final, best_in(folder), stopped_by
    )


def _has_moved(stored: Any, value: Any, config: Config) -> bool:
    """Whether the value names the stored code anew. A list must keep its classes' names, order and arguments."""
    if value and isinstance(value, list) and all(isinstance(entry, CustomEntry) for entry in value):
        before, now = (
            [(entry["type"].rpartition(":")[2], entry.get("kwargs", {})) for entry in entries]
            for entries in (stored, [entry.model_dump(mode="json") for entry in value])
        )
        return before == now
    return is_code(stored) and value in config.code


def _names_code(value: Any, references: list[str]) -> bool:
    return any(json.dumps(reference) in json.dumps(value) for reference in references)
