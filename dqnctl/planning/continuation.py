"""Decides whether, and under which settings, a stored run goes on. Nothing here imports torch."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dqnctl.checkpointing.header import Header, TrainState, read_header
from dqnctl.config.fields import flat
from dqnctl.config.kinds import is_code
from dqnctl.config.layer import Layer, read_overrides
from dqnctl.config.merge import Settings
from dqnctl.config.presets import stack
from dqnctl.config.schema import Config
from dqnctl.core import user_code
from dqnctl.core.folder import BEST, load_command
from dqnctl.core.progress import Best, Result
from dqnctl.errors import InputError
from dqnctl.planning.plan import Plan, plan_settings

MACHINE_KEYS = ("device", "threads", "precision", "compile")  # of `run`

# Another node or job may want these otherwise, and the experiment is still the same.
_JOB_SETTINGS = (
    *(f"run.{key}" for key in MACHINE_KEYS),
    *("description", "env.workers", "env.restore", "run.time_limit", "run.tensorboard", "run.checkpoint_every"),
)
# The stored state means the same under any value of these.
_FREE_SETTINGS = (
    *_JOB_SETTINGS,
    *("run.steps", "run.stop_at_return", "run.log_every", "eval", "env.id", "env.kwargs", "env.max_episode_steps"),
    *("memory.warmup", "memory.beta", "memory.sort_every", "memory.sequence.eta"),
    *("env.wrappers", "policy.kwargs", "learner.loss_kwargs"),
    *(f"policy.{key}" for key in ("epsilon", "temperature", "base", "alpha")),
    *(f"learner.{key}" for key in ("gamma", "double", "munchausen", "loss", "batch_size", "train_every", "updates")),
    *("learner.grad_clip", "learner.stop_change", "learner.target.every", "learner.target.tau", "learner.optimizer.lr"),
    *(f"learner.optimizer.{key}" for key in ("eps", "beta1", "beta2", "decay")),
)


def stored_settings(path: Path, header: Header, overrides: list[str], trust_code: bool) -> Settings:
    """The stored config, with what was `auto` left to this machine again, and then the overrides."""
    auto = header.train_state.auto if header.train_state else MACHINE_KEYS
    this_machine = Layer("this machine", {"run": dict.fromkeys(auto, "auto")}, from_user=False)
    settings = stack([Layer(str(path), header.config, from_user=False), this_machine, read_overrides(overrides)])
    user_code.trust(settings.named_code, remember=True)
    if trust_code:
        user_code.trust(settings.config.code, remember=False)
    return settings


def refuse_changes(settings: Settings, header: Header, allowed: tuple[str, ...], why: str) -> None:
    """The user's code may always be named anew, in case it has moved."""
    before, now = dict(flat(header.config)), dict(flat(settings.config.model_dump()))
    for key, origin in settings.origins.items():
        moved_code = is_code(before.get(key)) and now.get(key) in settings.config.code
        if origin.chosen and not moved_code and not _is_among(key, allowed):
            raise settings.error(f"{key} {why}", key)


def plan_continuation(path: Path, header: Header, overrides: list[str], trust_code: bool) -> Plan:
    settings = stored_settings(path, header, overrides, trust_code)
    if header.train_state:
        warm_start = "To start a new run from its weights, load a weights file such as last.safetensors."
        refuse_changes(
            settings, header, _FREE_SETTINGS, f"cannot change, as the stored state would not fit. {warm_start}"
        )
    plan = plan_settings(settings)
    if header.train_state and not plan.config.run.checkpoint_every:
        raise settings.error("a run that has a checkpoint keeps it up to date.", "run.checkpoint_every")
    if plan.spaces != header.spaces:
        raise InputError(f"{plan.config.env.id} has other observations or actions than the agent was trained on.")
    # A GPU that the run once asked for need not be here. One that is asked for now must be.
    return replace(plan, any_device=not any(text.startswith("run.device") for text in overrides))


def job_overrides(folder: Path, asked: dict[str, Any], given: dict[str, Any]) -> list[str]:
    """What `train --resume` may change in a run. Any other difference from how it was started is refused."""
    # Through the schema, so that a setting which is newer than the run counts with its default.
    before = dict(flat(stack([Layer(str(folder), asked, from_user=False)]).config.model_dump(mode="json")))
    now = dict(flat(stack([Layer("the preset", given, from_user=False)]).config.model_dump(mode="json")))
    changed = [key for key in before | now if before.get(key) != now.get(key)]
    if refused := [key for key in changed if not _is_among(key, _JOB_SETTINGS)]:
        differences = "; ".join(f"{key} was {before.get(key)} and is now {now.get(key)}" for key in refused)
        raise InputError(
            f"{folder} was started with other settings: {differences}. Give another --out, or change them on purpose "
            f"with `{load_command(folder)} KEY=VALUE`."
        )
    return [f"{key}={'null' if now[key] is None else now[key]}" for key in changed if key != "description"]


def reached_return(config: Config, train_state: TrainState, step: int) -> bool:
    goal, evaluation = config.run.stop_at_return, train_state.evaluation
    return bool(goal is not None and evaluation and train_state.evaluated_step == step and evaluation.mean >= goal)


def finished(folder: Path, header: Header, config: Config) -> Result | None:
    """The run's result, if it has nothing left to do."""
    train_state, step = header.train_state, header.step
    assert train_state
    final = train_state.evaluation if train_state.evaluated_step == step else None
    if reached_return(config, train_state, step):
        stopped_by = "return"
    elif step >= config.run.steps and (final or not config.eval.episodes) and train_state.logged_step == step:
        stopped_by = "steps"
    else:
        return None
    return Result(
        folder, step, train_state.updates, train_state.episodes, train_state.seconds, final, best_in(folder), stopped_by
    )


def best_in(folder: Path) -> Best | None:
    with suppress(InputError):  # with the file gone, the next evaluation is the best
        header = read_header(folder / BEST)
        return None if header.mean is None else Best(header.step, header.mean)
    return None


def _is_among(key: str, allowed: tuple[str, ...]) -> bool:
    return any(key == name or key.startswith(f"{name}.") for name in allowed)
