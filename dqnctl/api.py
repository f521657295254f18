"""The Python API. Each function imports torch only once its input has been checked."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping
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
    import gymnasium

    from dqnctl.agent import Agent
    from dqnctl.config.presets import Preset
    from dqnctl.config.schema import Config
    from dqnctl.core.evaluation import Evaluation
    from dqnctl.planning.plan import Plan
    from dqnctl.training.baselines import Rule

    Env = str | Callable[..., gymnasium.Env[Any, Any]] | gymnasium.Env[Any, Any]

Checkpoint = str | Path | None
Overrides = Iterable[str] | Mapping[str, Any]  # KEY=VALUE texts, or values by key

_VIDEO_SUFFIXES = (".gif", ".mp4")
_GOALS = {"steps": "steps", "return": "stop_at_return"}


def train(
    preset: Preset = None,
    overrides: Overrides = (),
    out: str | Path | None = None,
    watcher: Watcher | None = None,
    resume: bool = False,
    cluster: str | None = None,
    jobs: int | None = None,
    *,
    env: Env | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Result:
    """Trains a built-in preset, a YAML file or a dict of settings, with overrides, in the folder `out`.

    `env` is an id, a function that makes an env, or an env. With `resume`, a run of the same settings that is already
    there is continued, or found done; with `overwrite`, it is replaced. With the address of a Ray `cluster`, so many
    `jobs` there play the streams, as Ape-X's actors.
    """
    from dqnctl.config.presets import run_name
    from dqnctl.loggers.progress_bar import ProgressBar
    from dqnctl.planning.plan import plan_run

    if resume and out is None:
        raise InputError("--resume needs --out, the folder to look for the run in.")
    if resume and overwrite:
        raise InputError("Give either --resume, to go on with a run, or --overwrite, to replace it.")
    if progress and watcher:
        raise InputError("Give either a watcher or progress=True.")
    folder, settings = None if out is None else Path(out), _env_overrides(env) + _listed(overrides)
    bar = ProgressBar() if progress else None
    watcher = bar or watcher or Watcher()
    if folder and resume and folders.holds_run(folder):
        result = _requeue(preset, settings, folder, watcher, cluster, jobs)
    else:
        if folder:
            folders.refuse_used(folder, overwrite)
        plan = plan_run(preset, settings)
        destination = folders.Destination(run_name(preset, plan.config.env.id), folder, overwrite=overwrite)
        result = _launch(plan, destination, watcher, None, cluster, jobs)
    if bar:
        bar.finish(result)
    return result


def start(
    plan: Plan, name: str, out: Path | None, watcher: Watcher, cluster: str | None = None, jobs: int | None = None
) -> Result:
    return _launch(plan, folders.Destination(name, out), watcher, None, cluster, jobs)


def preflight(
    preset: Preset = None, overrides: Overrides = (), out: str | Path | None = None, *, env: Env | None = None
) -> dict[str, Any]:
    """What `train` would do and need here. It refuses what `train` would, tries a few steps, and makes no folder."""
    from dqnctl.planning.plan import plan_run

    if out is not None:
        folders.refuse_used(Path(out))
    plan = plan_run(preset, _env_overrides(env) + _listed(overrides))
    plan.factory.check()

    from dqnctl.planning import preflight

    return preflight.preflight(plan, Path(out or folders.RUNS)).summary()


def resume(
    checkpoint: str | Path,
    overrides: Overrides = (),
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
            result = replace(result, verdict=header.train_state.verdict)
            return result if (folder / folders.CURVES).exists() else _finish(lambda _: result)
        destination = folders.Destination(home.resolve().name if home else path.stem, folder, pinned)
        return _launch(plan, destination, watcher, path, cluster, jobs)


def load(
    checkpoint: Checkpoint = None, overrides: Overrides = (), trust_code: bool = False, *, env: Env | None = None
) -> Agent:
    """Opens a weights file, a run folder's best weights or, by default, those of the newest run."""
    path = folders.find_weights(checkpoint)

    from dqnctl.loading import load_agent

    return load_agent(path, _env_overrides(env, trains=False) + _listed(overrides), trust_code)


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


def evaluate(
    agent: Agent | Rule,
    episodes: int | None = None,
    seed: int = 0,
    baselines: Iterable[str | Path | Agent | Rule] = (),
    *,
    env: Env | Agent | None = None,
    trust_code: bool = False,
) -> Evaluation:
    """Plays whole episodes, by default `eval.episodes` of them. Episode i is seeded from the seed and i.

    In place of an agent it takes a function from an observation to an action, with the `env` to play or an agent
    whose env that is. Each baseline plays the same episodes: `random`, a checkpoint, an agent, or such a function.
    """
    from dqnctl.agent import Agent
    from dqnctl.core.evaluation import Baseline
    from dqnctl.planning.plan import plan_run
    from dqnctl.training.baselines import Task

    if isinstance(agent, Agent) == (env is not None) or not (isinstance(agent, Agent) or callable(agent)):
        raise InputError("evaluate takes an agent from dqnctl.load, or a function together with env=...")
    source = agent if isinstance(agent, Agent) else env
    task = Task.of_agent(source) if isinstance(source, Agent) else Task.of_plan(plan_run(None, _env_overrides(source)))
    count = _episode_count(task.config, episodes)
    given = [baselines] if isinstance(baselines, str | Path | Agent) or callable(baselines) else baselines
    others = [(_name_of(baseline), _player(baseline, trust_code)) for baseline in given]

    def play(player: Agent | Rule | None) -> Evaluation:
        with _tuned_for(player) if isinstance(player, Agent) else nullcontext():
            return task.play(player, count, seed)

    evaluation = play(agent)
    return replace(evaluation, baselines=[Baseline.compare(name, play(x), evaluation) for name, x in others])


def record(
    agent: Agent, out: str | Path, episodes: int | None = None, seed: int = 0, overwrite: bool = False
) -> Evaluation:
    """Writes a row for each decision in the episodes that `evaluate` plays, as CSV or Parquet."""
    from dqnctl.training import recording

    count, out = _episode_count(agent.config, episodes), output_path(out, recording.SUFFIXES, overwrite)
    with _tuned_for(agent):
        return recording.record(agent, agent.factory(agent.config.eval_env), count, seed, out)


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
    with _tuned_for(agent):
        return recorder.record(_episode_count(agent.config, episodes), seed)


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


def _listed(overrides: Overrides) -> list[str]:
    if isinstance(overrides, Mapping):
        return [f"{key}={json.dumps(x, ensure_ascii=False, default=_plain)}" for key, x in overrides.items()]
    return [overrides] if isinstance(overrides, str) else list(overrides)


def _plain(value: Any) -> Any:
    if not (isinstance(value, Path) or hasattr(value, "tolist")):
        raise InputError(f"A setting holds numbers, text, lists and dicts, and no {type(value).__name__}.")
    return str(value) if isinstance(value, Path) else value.tolist()


def _env_overrides(env: Env | None, trains: bool = True) -> list[str]:
    """An instance is one copy, which can be neither in several streams nor in an evaluation during training."""
    if env is None or isinstance(env, str):
        return [f"env.id={env}"] * bool(env)
    from dqnctl.envs import register_env

    one_copy = ["eval.streams=1", "env.streams=1", "eval.episodes=0"] if trains else ["eval.streams=1"]
    return [f"env.id={register_env(env)}", *([] if callable(env) else one_copy)]


def _name_of(baseline: object) -> str:
    return getattr(baseline, "__name__", str(baseline))


def _player(baseline: str | Path | Agent | Rule, trust_code: bool) -> Agent | Rule | None:
    """None stands for random play."""
    from dqnctl.core import user_code

    if not isinstance(baseline, str | Path):
        return baseline
    if baseline == "random":
        return None
    if Path(baseline).exists():
        return load(baseline, trust_code=trust_code)
    place, _, name = str(baseline).rpartition(":")
    if not (name.isidentifier() and re.fullmatch(r".+\.py|\w+(\.\w+)*", place)):
        raise InputError(f"A baseline is `random`, a checkpoint or file.py:function, and {baseline} is none of those.")
    if place.endswith(".py") and not Path(place).is_file():
        raise InputError(f"There is no file {place}.")
    user_code.trust(
        [reference := f"{Path(place).resolve() if place.endswith('.py') else place}:{name}"], remember=False
    )
    return user_code.import_function(reference)


def _requeue(
    preset: Preset, overrides: list[str], folder: Path, watcher: Watcher, cluster: str | None, jobs: int | None
) -> Result:
    from dqnctl.checkpointing.header import read_header
    from dqnctl.planning.continuation import job_overrides, plan_again

    if not (train_state := read_header(folders.find_state(folder)).train_state):
        raise InputError(f"{folder} holds only weights, and cannot be resumed. Give another --out.")
    plan = plan_again(preset, overrides, train_state.asked, train_state.first_format, watcher.note)
    return resume(folder, job_overrides(folder, train_state.asked, plan), None, watcher, False, cluster, jobs)


def _episode_count(config: Config, episodes: int | None) -> int:
    from dqnctl.config.schema import Eval
    from dqnctl.planning.preflight import refuse_large_evaluation

    if episodes is None:
        episodes = config.eval.episodes or Eval().episodes
    if episodes < 1:
        raise InputError(f"episodes must be at least 1, not {episodes}.")
    refuse_large_evaluation(episodes)
    return episodes


def _tuned_for(agent: Agent) -> AbstractContextManager[None]:
    from dqnctl.backends.torch_settings import torch_settings
    from dqnctl.planning import hardware

    device = next(agent.network.parameters()).device
    return torch_settings(device, hardware.choose_threads(agent.config, device, workload=0))
