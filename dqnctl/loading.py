"""From a stored file to an agent that plays."""

from pathlib import Path

from dqnctl.agent import Agent
from dqnctl.builder import build_network
from dqnctl.checkpointing.tensors import CheckpointReader
from dqnctl.planning.continuation import refuse_changes, stored_settings
from dqnctl.planning.hardware import choose_device
from dqnctl.planning.plan import fit_to_env

_PLAY_SETTINGS = (
    *("eval.episodes", "eval.epsilon", "eval.max_steps", "eval.env_kwargs", "eval.streams"),
    *("run.device", "run.threads"),
    *("env.id", "env.kwargs", "env.wrappers", "env.workers", "env.max_episode_steps", "env.action_repeat"),
    *("env.atari.sticky", "env.atari.noop_max", "env.atari.fire_reset"),
)


def load_agent(path: Path, overrides: list[str], trust_code: bool) -> Agent:
    """The overrides may change how the agent plays, but not what it is."""
    stored = CheckpointReader(path)
    settings = stored_settings(path, stored.header.of_weights(), overrides, trust_code)
    why = f"cannot change after training. These can: {', '.join(_PLAY_SETTINGS)}."
    refuse_changes(settings, stored.header, _PLAY_SETTINGS, why)
    if any(origin.chosen and key.startswith("env.") for key, origin in settings.origins.items()):
        fit_to_env(settings)
    config, spaces = settings.config, stored.header.spaces
    network = build_network(config, spaces)
    stored.load_weights(network)
    return Agent(config, spaces, network.to(choose_device(config)), stored.header.step, stored.header.statistics)
