"""The Python API. Each function imports torch only once its input has been checked."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from dqnctl.errors import InputError
from dqnctl.training import files
from dqnctl.training.progress import Result, Watcher

if TYPE_CHECKING:
    from dqnctl.agent import Agent
    from dqnctl.envs import Source
    from dqnctl.training.evaluation import Evaluation


def train(
    preset: str | Path, overrides: Iterable[str] = (), out: str | Path | None = None, watcher: Watcher | None = None
) -> Result:
    """Trains a built-in preset or a YAML file, with KEY=VALUE overrides, in the folder `out`."""
    from dqnctl.training.plan import plan_run

    folder = None if out is None else Path(out)
    if folder:
        files.refuse_used_folder(folder)
    plan = plan_run(preset, _listed(overrides))

    from dqnctl.training.launch import launch

    return launch(plan, Path(preset).stem, folder, watcher or Watcher())


def load(checkpoint: str | Path | None = None, overrides: Iterable[str] = ()) -> Agent:
    """Opens a weights file, a run folder's best weights or, by default, those of the newest run."""
    path = files.find_weights(checkpoint)

    from dqnctl.training.weights import load_agent

    return load_agent(path, _listed(overrides))


def evaluate(agent: Agent, episodes: int | None = None, seed: int = 0) -> Evaluation:
    """Plays whole episodes, by default `eval.episodes` of them. Episode i is seeded from the seed and i."""
    return _play(agent, _source_for(agent), episodes, seed)


def animate(agent: Agent, out: str | Path, episodes: int = 1, seed: int = 0, overwrite: bool = False) -> Evaluation:
    """Records the episodes that `evaluate` plays as a GIF."""
    from dqnctl.views.animation import record

    out = Path(out)
    if out.suffix.lower() != ".gif":
        raise InputError(f"{out} must end in .gif.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Give another --out, or --overwrite.")
    source = _source_for(agent)
    evaluation = _play(agent, source, episodes, seed)
    record(source, evaluation, out)
    return evaluation


def _listed(overrides: Iterable[str]) -> list[str]:
    return [overrides] if isinstance(overrides, str) else list(overrides)


def _source_for(agent: Agent) -> Source:
    from dqnctl.envs import open_source

    source = open_source(agent.config.env)
    if source.spaces != agent.spaces:
        raise InputError(f"{agent.config.env.id} has other observations or actions than the agent was trained on.")
    return source


def _play(agent: Agent, source: Source, episodes: int | None, seed: int) -> Evaluation:
    from dqnctl.config.schema import Eval
    from dqnctl.training import hardware
    from dqnctl.training.evaluation import play

    if episodes is None:
        episodes = agent.config.eval.episodes or Eval().episodes
    if episodes < 1:
        raise InputError(f"episodes must be at least 1, not {episodes}.")
    with hardware.tuned(next(agent.network.parameters()).device, hardware.choose_threads(agent.config, work=0)):
        return play(agent, source, episodes, seed)
