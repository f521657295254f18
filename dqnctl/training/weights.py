"""From a stored file to an agent that plays."""

from pathlib import Path

from dqnctl.agent import Agent
from dqnctl.builder import build_network
from dqnctl.errors import InputError
from dqnctl.networks.network import Network
from dqnctl.storage.tensors import Stored
from dqnctl.training.continuation import refuse_changes, stored_settings
from dqnctl.training.hardware import choose_device
from dqnctl.training.plan import fit_to_env

_PLAY_SETTINGS = (
    *("eval.episodes", "eval.epsilon", "eval.max_steps", "eval.env_kwargs", "eval.streams"),
    *("run.device", "run.threads"),
    *("env.id", "env.kwargs", "env.wrappers", "env.workers", "env.max_episode_steps", "env.action_repeat"),
    *("env.atari.sticky", "env.atari.noop_max", "env.atari.fire_reset"),
)


def load_agent(path: Path, overrides: list[str], trust_code: bool) -> Agent:
    """The overrides may change how the agent plays, but not what it is."""
    stored = Stored(path)
    settings = stored_settings(path, stored.header.of_weights(), overrides, trust_code)
    why = f"cannot change after training. These can: {', '.join(_PLAY_SETTINGS)}."
    refuse_changes(settings, stored.header, _PLAY_SETTINGS, why)
    if any(origin.chosen and key.startswith("env.") for key, origin in settings.origins.items()):
        fit_to_env(settings)
    config, spaces = settings.config, stored.header.spaces
    network = build_network(config, spaces)
    load_weights(network, stored)
    return Agent(config, spaces, network.to(choose_device(config)), stored.header.step, stored.header.statistics)


def load_weights(network: Network, stored: Stored) -> None:
    try:
        network.load_state_dict(stored.weights())
    except RuntimeError:
        raise InputError(
            f"The weights in {stored.path} do not fit the network that the settings describe. Leave `network` and "
            "env.frame_stack as they were."
        ) from None
