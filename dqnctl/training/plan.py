"""Checks a preset against its env and this machine, before torch is imported or a folder is made."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from importlib.util import find_spec
from operator import getitem
from pathlib import Path
from typing import Any

from dqnctl.config import schema
from dqnctl.config.idle import idle_keys, refuse_idle_choices
from dqnctl.config.kinds import Ramp, Section
from dqnctl.config.layer import to_yaml
from dqnctl.config.merge import Settings
from dqnctl.config.presets import load_preset
from dqnctl.config.rules import refuse_contradictions, support
from dqnctl.core import user_code
from dqnctl.core.spaces import Spaces
from dqnctl.envs import Source, open_source
from dqnctl.errors import InputError, missing_extra

GIB = 2**30
EVAL_STREAMS = 16
SAMPLER_BYTES_PER_ROW = {"latest": 12, "uniform": 16, "proportional": 28, "greedy": 28, "rank": 44}


@dataclass(frozen=True)
class Plan:
    config: schema.Config
    source: Source
    idle: tuple[str, ...]  # keys that do not apply
    any_device: bool = False  # another will do if `run.device` is missing

    @property
    def spaces(self) -> Spaces:
        return self.source.spaces

    @cached_property
    def eval_source(self) -> Source:
        return open_source(self.config.eval_env) if self.config.eval.env_kwargs else self.source

    @property
    def memory_bytes(self) -> int:
        memory, lstm = self.config.memory, self.config.network.lstm
        per_row: float = self.spaces.row.itemsize + SAMPLER_BYTES_PER_ROW[memory.type]
        if memory.sequence and lstm and lstm.state == "stored":
            per_row += 8 * lstm.units / (memory.sequence.length - memory.sequence.overlap)
        return round(memory.capacity * per_row)

    @property
    def updates(self) -> int:
        config = self.config
        if not isinstance(config.learner, schema.QLearning) or config.memory.type == "latest":
            return config.run.steps // config.learner.batch_size
        rounds = config.run.steps // config.learner.train_every - config.memory.warmup // config.learner.train_every
        return rounds * config.learner.updates

    def values(self) -> dict[str, Any]:
        """Every setting that applies."""
        return _without(self.config, self.idle)

    def yaml(self) -> str:
        return to_yaml(self.values())


def plan_run(preset: str | Path, overrides: Iterable[str] = ()) -> Plan:
    settings = load_preset(preset, overrides)
    user_code.trust(settings.named_code, remember=True)
    return plan_settings(settings)


def plan_settings(settings: Settings) -> Plan:
    plan = fit_to_env(settings)
    refuse_contradictions(settings, plan.source.traits)
    if plan.config.run.tensorboard and not find_spec("tensorboard"):
        raise missing_extra("run.tensorboard", "tensorboard")
    if plan.config.eval.env_kwargs and plan.config.eval.episodes and plan.eval_source.spaces != plan.spaces:
        raise settings.error("with eval.env_kwargs, the env has other observations or actions.", "eval.env_kwargs")
    return plan


def fit_to_env(settings: Settings) -> Plan:
    try:
        source = open_source(settings.config.env)
    except InputError as error:
        raise settings.error(str(error), "env.id", "env.kwargs", "env.wrappers", "env.image.crop") from error.__cause__
    idle = list(idle_keys(settings.config, source.traits))
    refuse_idle_choices(settings, idle)
    keys = tuple(entry.key for entry in idle)
    # Idle keys go back to their defaults, so that the run is exactly the one that its config.yaml describes.
    return Plan(schema.Config.model_validate(_without(settings.config, keys)), source, keys)


def settled(config: schema.Config, has_image: bool) -> schema.Config:
    """The config with its torso and support chosen and each share of the run turned into steps."""

    def fixed(section: Section) -> Iterator[tuple[str, Any]]:
        for name, value in section:
            if isinstance(section, Ramp) and name == "steps" and isinstance(value, str):
                yield name, max(1, round(float(value.rstrip("%")) / 100 * config.run.steps))
            elif name == "streams" and value == "auto":
                yield name, EVAL_STREAMS if config.eval.episodes or config.env.streams > 1 else 1
            elif name == "torso" and value == "auto":
                yield name, "nature" if has_image else "mlp"
            elif name in ("v_min", "v_max") and value == "auto":
                yield name, support(config)[name == "v_max"]
            else:
                yield name, dict(fixed(value)) if isinstance(value, Section) else value

    return schema.Config.model_validate(dict(fixed(config)))


def _without(config: schema.Config, keys: Iterable[str]) -> dict[str, Any]:
    values = config.model_dump(mode="json", exclude={"tune"})
    for key in keys:
        *sections, name = key.split(".")
        reduce(getitem, sections, values).pop(name, None)
    return values
