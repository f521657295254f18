"""From a stored file to an agent that plays."""

from contextlib import closing
from pathlib import Path

from dqnctl.agent import Agent
from dqnctl.builder import build_network
from dqnctl.checkpointing.tensors import CheckpointReader
from dqnctl.config.fields import MACHINE_KEYS, scope_of, walk
from dqnctl.config.identity import Code
from dqnctl.config.layer import read_overrides
from dqnctl.config.merge import Settings
from dqnctl.config.schema import Config
from dqnctl.config.scopes import Defines
from dqnctl.core import user_code
from dqnctl.core.progress import Watcher
from dqnctl.core.sources import digest
from dqnctl.loggers.history import with_history
from dqnctl.planning.continuation import refuse_changes, stored_settings
from dqnctl.planning.hardware import choose_device
from dqnctl.planning.plan import fit_to_env


def load_agent(path: Path, overrides: list[str], trust_code: bool) -> Agent:
    """The overrides may change how the agent plays, but not what it is."""
    with closing(CheckpointReader(path)) as stored:
        header = with_history(path, stored.header).of_weights()
        settings = stored_settings(path, header, overrides, trust_code)
        allowed = filter(_may_change, dict.fromkeys(".".join(key) for key, _, _ in walk(Config)))
        refuse_changes(settings, _may_change, f"cannot change after training. These can: {', '.join(allowed)}.")
        if any(source.chosen and key.startswith("env.") for key, source in settings.provenance.items()):
            fit_to_env(settings)
        config = _with_overriding_kwargs(settings.config, overrides)
        network = build_network(config, header.spaces)
        stored.load_weights(network)
    _report_changed_code(header.code, settings)
    return Agent(config, header.spaces, network.to(choose_device(config)), header.step, header.statistics)


def _may_change(key: str) -> bool:
    scope, (section, _, name) = scope_of(key), key.partition(".")
    if scope.defines == Defines.EXECUTION:
        return section in ("env", "eval") or (section == "run" and name in MACHINE_KEYS)
    return key == "eval.episodes" or (scope.defines == Defines.TASK and not scope.fixed)


def _with_overriding_kwargs(config: Config, overrides: list[str]) -> Config:
    """The stored `eval.env_kwargs` are laid over `env.kwargs`, and must give way to those that are given now."""
    given = read_overrides(overrides).values
    if (kwargs := given.get("env", {}).get("kwargs")) is None:
        return config
    for_eval = given.get("eval", {}).get("env_kwargs", {})
    kept = {
        name: x for name, x in config.eval.env_kwargs.items() if name in for_eval or (kwargs and name not in kwargs)
    }
    return config.model_copy(update={"eval": config.eval.model_copy(update={"env_kwargs": kept})})


def _report_changed_code(trained_with: Code, settings: Settings) -> None:
    """It imports only what an override names, since an agent can act without its env's code."""
    now = user_code.fingerprints(settings.named_code) if trained_with else {}
    for place in trained_with:
        source = None if place.endswith(".py") else user_code.local_source(place) or user_code.source_on_path(place)
        if (file := source.file if source else Path(place)).suffix == ".py" and file.is_file():
            now[place] = digest(file)
    for place in now:
        if now[place] not in trained_with.values():
            Watcher().warn(f"{place} has changed since the agent was trained. It plays with the new code.")
