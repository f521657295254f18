"""Checks a preset against its env and this machine, before torch is imported or a folder is made."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from importlib.util import find_spec
from operator import getitem
from pathlib import Path
from typing import Any

from dqnctl.config import schema
from dqnctl.config.budget import in_steps
from dqnctl.config.identity import Identity
from dqnctl.config.kinds import Schedule, Section, is_code, schedules_in
from dqnctl.config.layer import nested, overlaid, to_yaml
from dqnctl.config.merge import Settings
from dqnctl.config.presets import Preset, load_preset
from dqnctl.config.rules import refuse_contradictions, support
from dqnctl.config.unused import EnvTraits, refuse_unused_choices, unused_keys
from dqnctl.core import user_code
from dqnctl.core.progress import RunWarning
from dqnctl.core.spaces import Spaces
from dqnctl.envs import EnvFactory, make_factory
from dqnctl.errors import InputError, missing_extra
from dqnctl.planning import estimates

GIB = 2**30
EVAL_STREAMS = 16


@dataclass(frozen=True)
class Plan:
    config: schema.Config
    factory: EnvFactory
    unused: tuple[str, ...]  # keys that do not apply
    any_device: bool = False  # another will do if `run.device` is missing
    shares: dict[str, str] = field(default_factory=dict)  # the lengths of schedules that are shares of the run
    asked: dict[str, Any] | None = None  # what a group has noted for this run, before any later overrides

    @property
    def spaces(self) -> Spaces:
        return self.factory.spaces

    @cached_property
    def eval_factory(self) -> EnvFactory:
        return make_factory(self.config.eval_env) if self.config.eval.env_kwargs else self.factory

    @property
    def memory_bytes(self) -> int:
        return estimates.memory_bytes(self.config, self.spaces)

    @property
    def updates(self) -> int:
        return estimates.updates(self.config)

    @property
    def task_code(self) -> list[str]:
        return _task_code(self.config)

    def identity(self) -> Identity:
        return Identity.of(self.values(), user_code.fingerprints(self.config.code))

    def values(self) -> dict[str, Any]:
        """Every setting that applies, as it is stored. Shares of the run stay shares, to follow a later budget."""
        return _without(overlaid(_dumped(self.config), nested(self.shares)), self.unused)

    def yaml(self) -> str:
        return to_yaml(self.values())


def plan_run(preset: Preset, overrides: Iterable[str] = (), unset: dict[str, Any] | None = None) -> Plan:
    settings = load_preset(preset, overrides, unset)
    user_code.trust(settings.named_code, remember=True)
    for message in settings.warnings:
        warnings.warn(message, RunWarning, stacklevel=2)
    return plan_settings(settings)


def preset_values(preset: str | Path) -> dict[str, Any]:
    """Every setting that applies, without importing or trusting any code. A custom env may use any of the env's."""
    settings = load_preset(preset)
    if not _task_code(settings.config):
        return plan_settings(settings).values()
    anything = EnvTraits(
        atari=False, image=True, mask=True, box_actions=True, bounded_values=True, values=True, grid=True
    )
    return _without(_dumped(settings.config), [entry.key for entry in unused_keys(settings.config, anything)])


def plan_settings(settings: Settings) -> Plan:
    plan = fit_to_env(settings)
    refuse_contradictions(settings, plan.factory.traits)
    if plan.config.run.tensorboard and not find_spec("tensorboard"):
        raise missing_extra("run.tensorboard", "tensorboard")
    if plan.config.eval.env_kwargs and plan.config.eval.episodes and plan.eval_factory.spaces != plan.spaces:
        raise settings.error("with eval.env_kwargs, the env has other observations or actions.", "eval.env_kwargs")
    return plan


def fit_to_env(settings: Settings) -> Plan:
    try:
        factory = make_factory(settings.config.env)
    except InputError as error:
        raise settings.error(str(error), "env.id", "env.kwargs", "env.wrappers", "env.image.crop") from error.__cause__
    unused = list(unused_keys(settings.config, factory.traits))
    refuse_unused_choices(settings, unused)
    keys = tuple(entry.key for entry in unused)
    # Unused keys go back to their defaults, so that the run is exactly the one that its config.yaml describes.
    config = schema.Config.model_validate(_without(_dumped(settings.config), keys))
    shares = {f"{key}.steps": x.steps for key, x in schedules_in(config) if isinstance(x.steps, str)}
    return Plan(config, factory, keys, shares=shares)


def settled(config: schema.Config, traits: EnvTraits) -> schema.Config:
    """The config with its torso and support chosen and each share of the run turned into steps."""

    def fixed(section: Section) -> Iterator[tuple[str, Any]]:
        for name, value in section:
            if isinstance(section, Schedule) and name == "steps":
                yield name, in_steps(value, config.run.steps)
            elif name == "streams" and value == "auto":
                yield name, EVAL_STREAMS if config.eval.episodes or config.env.streams > 1 else 1
            elif name == "torso" and value == "auto":
                yield (
                    name,
                    "nature" if traits.image and config.env.image else "board" if _convolves(config, traits) else "mlp",
                )
            elif name in ("v_min", "v_max") and value == "auto" and not config.normalizes_rewards:
                yield name, support(config)[name == "v_max"]
            else:
                yield name, dict(fixed(value)) if isinstance(value, Section) else value

    return schema.Config.model_validate(dict(fixed(config)))


def _convolves(config: schema.Config, traits: EnvTraits) -> bool:
    return traits.board if config.network.flatten == "auto" else not config.network.flatten


def _task_code(config: schema.Config) -> list[str]:
    return [name for name in (config.env.id, *(wrapper.type for wrapper in config.env.wrappers)) if is_code(name)]


def _dumped(config: schema.Config) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude={"tune"})


def _without(values: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    for key in keys:
        *sections, name = key.split(".")
        reduce(getitem, sections, values).pop(name, None)
    return values
