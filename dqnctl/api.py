"""The Python API. Each function imports torch only once its input has been checked."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dqnctl.core import folder as folders
from dqnctl.core.outputs import output_path
from dqnctl.core.pinned import PinnedFolder
from dqnctl.core.progress import Interrupted, Result, Watcher
from dqnctl.core.signals import DeferredSignals
from dqnctl.errors import InputError

if TYPE_CHECKING:
    from dqnctl.agent import Agent
    from dqnctl.config.presets import Preset
    from dqnctl.core.evaluation import Evaluation
    from dqnctl.envs import EnvFactory
    from dqnctl.planning.plan import Plan

Checkpoint = str | Path | None

_VIDEO_SUFFIXES = (".gif", ".mp4")
_GOALS = {"steps": "steps", "return": "stop_at_return"}


def train(
    preset: Preset = None,
    overrides: Iterable[str] = (),
    out: str | Path | None = None,
    watcher: Watcher | None = None,
    resume: bool = False,
    cluster: str | None = None,
    jobs: int | None = None,
) -> Result:
    """Trains a built-in preset or a YAML file, with KEY=VALUE overrides, in the folder `out`.

    With `resume`, a run of the same settings that is already there is continued, or found done. With the address
    of a Ray `cluster`, so many `jobs` there play the streams, as Ape-X's actors.
    """
    from dqnctl.config.presets import run_name
    from dqnctl.planning.plan import plan_run

    folder, watcher = None if out is None else Path(out), watcher or Watcher()
    if resume and folder is None:
        raise InputError("--resume needs --out, the folder to look for the run in.")
    if folder and resume and folders.holds_run(folder):
        return _requeue(preset, _listed(overrides), folder, watcher, cluster, jobs)
    if folder:
        folders.refuse_used(folder)
    plan = plan_run(preset, _listed(overrides))
    return start(plan, run_name(preset, plan.config.env.id), folder, watcher, cluster, jobs)


def start(
    plan: Plan, name: str, out: Path | None, watcher: Watcher, cluster: str | None = None, jobs: int | None = None
) -> Result:
    return _launch(plan, folders.Destination(name, out), watcher, None, cluster, jobs)


def preflight(preset: Preset = None, overrides: Iterable[str] = (), out: str | Path | None = None) -> dict[str, Any]:
    """What `train` would do and need here. It refuses what `train` would refuse, and makes no folder."""
    from dqnctl.planning.plan import plan_run

    if out is not None:
        folders.refuse_used(Path(out))
    plan = plan_run(preset, _listed(overrides))

    from dqnctl.planning import preflight

    return preflight.preflight(plan, Path(out or folders.RUNS)).summary()


def resume(
    checkpoint: str | Path,
    overrides: Iterable[str] = (),
    out: str | Path | None = None,
    watcher: Watcher | None = None,
    trust_code: bool = False,
    cluster: str | None = None,
    jobs: int | None = None,
) -> Result:
    """Goes on training: exactly from a run folder or a whole state, or in a new run from weights alone."""
    from dqnctl.checkpointing.header import read_header
    from dqnctl.planning.continuation import finished, plan_continuation

    path, watcher = folders.find_state(checkpoint), watcher or Watcher()
    home = folders.folder_of(path)
    folder = home if out is None else Path(out)
    in_place = bool(home and folder and home.resolve() == folder.resolve())
    if folder and not in_place:
        folders.refuse_used(folder)
    with folders.locked(folder) if folder and in_place else nullcontext() as pinned:
        header = read_header(path)
        plan = plan_continuation(path, header, _listed(overrides), trust_code)
        if header.train_state is None:
            watcher.note(
                f"{path} holds only weights, from step {header.step:,}. They warm-start a new run, whose replay "
                "memory, optimiser and schedules begin afresh."
            )
        elif folder and in_place and (result := finished(folder, header, plan.config)):
            watcher.note(f"{folder} has nothing left to do. To train on, raise run.{_GOALS[result.stopped_by]}.")
            for file in header.identity().changed_files(plan.identity()):
                watcher.warn(f"{file} has changed since the run was trained.")
            return result if (folder / folders.CURVES).exists() else _finish(lambda _: result)
        destination = folders.Destination(home.resolve().name if home else path.stem, folder, pinned)
        return _launch(plan, destination, watcher, path, cluster, jobs)


def load(checkpoint: Checkpoint = None, overrides: Iterable[str] = (), trust_code: bool = False) -> Agent:
    """Opens a weights file, a run folder's best weights or, by default, those of the newest run."""
    path = folders.find_weights(checkpoint)

    from dqnctl.loading import load_agent

    return load_agent(path, _listed(overrides), trust_code)


def save(
    checkpoint: Checkpoint,
    out: str | Path,
    with_memory: bool = False,
    overwrite: bool = False,
    trust_code: bool = False,
) -> Path:
    """Writes one portable file: weights, the whole state, or an ONNX graph. Gives the file that it was made from."""
    out = output_path(out, (".safetensors",) if with_memory else (".safetensors", ".onnx"), overwrite)
    path = folders.find_state(checkpoint) if with_memory else folders.find_weights(checkpoint)
    if out.exists() and out.samefile(path):
        raise InputError(f"{out} is the file to save from. Give another --out.")
    if out.suffix.lower() == ".onnx":
        from dqnctl.export import write_onnx

        write_onnx(load(path, ["run.device=cpu"], trust_code), out)
        return path

    from dqnctl.checkpointing.checkpoints import write_portable
    from dqnctl.checkpointing.tensors import CheckpointReader, write_tensors
    from dqnctl.loggers.history import with_history

    with closing(CheckpointReader(path)) as stored:
        header = with_history(path, stored.header)
        if not with_memory:
            write_tensors(out, stored.weights(), header.of_weights())
        elif header.train_state:
            write_portable(stored, header, out)
        else:
            raise InputError(
                f"{path} holds only weights. Name a run folder that has a checkpoint, or drop --with-memory."
            )
    return path


def info(checkpoint: Checkpoint = None) -> dict[str, Any]:
    """What a file holds, or a run folder's latest state. It reads headers only, and imports no code."""
    from dqnctl.inspection import contents

    return contents(folders.find_state(checkpoint))


def evaluate(agent: Agent, episodes: int | None = None, seed: int = 0) -> Evaluation:
    """Plays whole episodes, by default `eval.episodes` of them. Episode i is seeded from the seed and i."""
    return _play(agent, agent.factory(agent.config.eval_env), episodes, seed)


def animate(
    agent: Agent,
    out: str | Path,
    episodes: int = 1,
    seed: int = 0,
    overwrite: bool = False,
    show: Iterable[str] = (),
    layer: str | None = None,
    fps: float | None = None,
    scale: float | None = None,
) -> Evaluation:
    """Records the episodes that `evaluate` plays as a GIF or an MP4, with the panels that `show` names."""
    from dqnctl.viz.animation import VideoOptions, VideoRecorder

    look = VideoOptions(_listed(show), layer, fps, scale)
    factory = agent.factory(agent.config.eval_env)
    recorder = VideoRecorder(agent, factory, output_path(out, _VIDEO_SUFFIXES, overwrite), look)
    evaluation = _play(agent, factory, episodes, seed)
    with _tuned_for(agent):
        recorder.record(evaluation)
    return evaluation


def animate_training(
    run: Checkpoint, out: str | Path, overwrite: bool = False, fps: float | None = None, scale: float | None = None
) -> None:
    """Records how the values and the policy in the maze changed during a run."""
    from dqnctl.viz.animation import VideoOptions, record_training

    weights = folders.find_weights(run)
    record_training(
        weights.parent,
        load(weights).config,
        output_path(out, _VIDEO_SUFFIXES, overwrite),
        VideoOptions(fps=fps, scale=scale),
    )


def _launch(
    plan: Plan,
    destination: folders.Destination,
    watcher: Watcher,
    start: Path | None,
    cluster: str | None,
    actors: int | None,
) -> Result:
    from dqnctl.distributed.cluster import joined
    from dqnctl.loggers.warning_log import WarningLog

    def run(signals: DeferredSignals) -> Result:
        from dqnctl.training.assembly import OpenCollector, env_collector
        from dqnctl.training.launch import launch

        log = WarningLog(watcher)
        open_collector: OpenCollector = env_collector
        if cluster is not None:
            from dqnctl.distributed.collector import RemoteCollector

            open_collector = partial(RemoteCollector, actors=actors, watcher=log)
        return launch(plan, destination, log, start, open_collector, signals)

    with joined(cluster):
        return _finish(run)


def _finish(run: Callable[[DeferredSignals], Result]) -> Result:
    """Runs, and draws the curves. A signal waits for imports, the last save and the plot, but is never lost."""
    with DeferredSignals() as signals:
        result = run(signals)
        if not signals.received:
            result = _with_curves(result)
    if signals.received:
        raise Interrupted(replace(result, stopped_by=signals.received))
    return result


def _with_curves(result: Result) -> Result:
    folder = PinnedFolder(result.run)
    from dqnctl.loggers.records import find_records, grouped
    from dqnctl.viz.curves import write_plot

    write_plot(grouped(find_records([result.run])), folder.path / folders.CURVES, by_time=False)
    return result


def _listed(overrides: Iterable[str]) -> list[str]:
    return [overrides] if isinstance(overrides, str) else list(overrides)


def _requeue(
    preset: Preset, overrides: list[str], folder: Path, watcher: Watcher, cluster: str | None, jobs: int | None
) -> Result:
    from dqnctl.checkpointing.header import read_header
    from dqnctl.planning.continuation import job_overrides, plan_again

    if not (train_state := read_header(folders.find_state(folder)).train_state):
        raise InputError(f"{folder} holds only weights, and cannot be resumed. Give another --out.")
    plan = plan_again(preset, overrides, train_state.asked, train_state.first_format, watcher.note)
    return resume(folder, job_overrides(folder, train_state.asked, plan), None, watcher, False, cluster, jobs)


def _play(agent: Agent, factory: EnvFactory, episodes: int | None, seed: int) -> Evaluation:
    from dqnctl.config.schema import Eval
    from dqnctl.planning.preflight import refuse_large_evaluation
    from dqnctl.training.evaluation import play

    if episodes is None:
        episodes = agent.config.eval.episodes or Eval().episodes
    if episodes < 1:
        raise InputError(f"episodes must be at least 1, not {episodes}.")
    refuse_large_evaluation(episodes)
    with _tuned_for(agent):
        return play(agent, factory, episodes, seed)


def _tuned_for(agent: Agent) -> AbstractContextManager[None]:
    from dqnctl.backends.torch_settings import torch_settings
    from dqnctl.planning import hardware

    device = next(agent.network.parameters()).device
    return torch_settings(device, hardware.choose_threads(agent.config, device, workload=0))
