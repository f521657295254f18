"""The `dqnctl` command."""

import atexit
import gc
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal
from typer import Argument, Option

import dqnctl
from dqnctl.cli import evaluation, experiments
from dqnctl.cli.display import Display, describe, describe_preflight, say, say_result
from dqnctl.cli.options import (
    Checkpoint,
    Cluster,
    Device,
    EpisodeSeed,
    Jobs,
    Json,
    Overrides,
    Overwrite,
    TrustCode,
    as_overrides,
    library,
    regrouped,
    results_only,
)
from dqnctl.core import folder as folders
from dqnctl.core.files import unused_path
from dqnctl.core.signals import exit_status

if TYPE_CHECKING:
    from dqnctl.experiments.groups import GroupResult

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"dqnctl {version('dqnctl')}")
        raise typer.Exit


@app.callback()
def main(
    context: typer.Context,
    _: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Train, evaluate and animate value-based agents. Start with: dqnctl train cartpole"""
    # Torch's imports make a million lasting objects. Searching those for cycles would take a second or two in all.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    context.with_resource(results_only())


@app.command()
def train(
    preset: Annotated[
        str | None,
        Argument(metavar="PRESET", help="A YAML file, or a name from `dqnctl presets`. Without one, give --env."),
    ] = None,
    overrides: Overrides = None,
    out: Annotated[Path | None, Option(help="The run folder. Default: a new one under runs/.")] = None,
    env: Annotated[str | None, Option(help="Short for env.id=... Several, with commas, make a group.")] = None,
    seed: Annotated[int | None, Option(help="Short for run.seed=...")] = None,
    seeds: Annotated[str | None, Option(help="A group of runs, as in 0-4 or 1,3,7.")] = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    device: Device = None,
    resume: Annotated[bool, Option("--resume", help="If --out holds this run already, continue it.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="If --out holds a run, replace it.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only check the run, and print what it needs.")] = False,
    as_json: Json = False,
) -> None:
    """Train an agent on an env, or from a preset."""
    preset, overrides = regrouped(preset, overrides)
    if not (preset or env or overrides):
        raise typer.BadParameter("name a preset, such as cartpole, or an env, as in --env my_env.py:MyEnv")
    envs = [name.strip() for name in env.split(",")] if env and ".py:" not in env else [env]
    settings = overrides + as_overrides({"run.seed": seed, "run.device": device})
    is_group = seeds is not None or len(envs) > 1
    if (seeds and seed is not None) or (jobs and not is_group and cluster is None):
        raise typer.BadParameter("give either --seed, or --seeds with or without --jobs")
    if is_group and overwrite:
        raise typer.BadParameter("it replaces one run, and no group", param_hint="--overwrite")
    if is_group and not dry_run:
        from dqnctl.experiments.groups import parse_seeds, train_group

        def group(display: experiments.PoolDisplay) -> "GroupResult":
            numbers = [] if seeds is None else parse_seeds(seeds)
            return train_group(preset, settings, numbers, [*filter(None, envs)], out, jobs, display, resume, cluster)

        return experiments.follow_group(group, as_json)
    by_env = [as_overrides({"env.id": name}) + settings for name in envs]
    if dry_run:
        with library():
            summaries = [dqnctl.preflight(preset, given, None if resume or overwrite else out) for given in by_env]
        print(json.dumps(summaries[0]) if as_json else "\n\n".join(map(describe_preflight, summaries)))
        return None
    return _follow(
        lambda display: dqnctl.train(preset, by_env[0], out, display, resume, cluster, jobs, overwrite=overwrite),
        as_json,
    )


@app.command()
@app.command("resume", hidden=True)
def load(
    checkpoint: Annotated[str, Argument(metavar="CHECKPOINT", help="A run folder, a whole state, or weights.")],
    overrides: Overrides = None,
    out: Annotated[Path | None, Option(help="Go on in this new folder. Default: the run's own, if it has one.")] = None,
    device: Device = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Go on training: exactly from a whole state, or as a new run from weights alone."""
    settings = (overrides or []) + as_overrides({"run.device": device})
    if folders.is_group(checkpoint):
        from dqnctl.experiments.groups import resume_group

        if out:
            raise typer.BadParameter("a group goes on in its own folder", param_hint="--out")
        return experiments.follow_group(
            lambda shown: resume_group(checkpoint, settings, jobs, shown, trust_code, cluster), as_json
        )
    return _follow(
        lambda display: dqnctl.resume(checkpoint, settings, out, display, trust_code, cluster, jobs), as_json
    )


app.command("eval")(evaluation.evaluate)
app.command("evaluate", hidden=True)(evaluation.evaluate)
app.command()(evaluation.record)


@app.command()
def animate(
    checkpoint: Checkpoint = None,
    overrides: Overrides = None,
    out: Annotated[Path | None, Option(help="A .gif or .mp4 file. Default: play.gif beside the weights.")] = None,
    episodes: Annotated[int, Option(min=1, help="How many to record.")] = 1,
    show: Annotated[str, Option(metavar="PANELS", help="Any of q,gradcam,saliency,features.")] = "",
    layer: Annotated[str | None, Option(help="The convolution for features and gradcam: conv1, conv2, ...")] = None,
    fps: Annotated[float | None, Option(help="Steps per second. Default: the env's real speed.")] = None,
    scale: Annotated[float | None, Option(help="Of the env's image. Default: large enough to read.")] = None,
    max_steps: Annotated[int | None, Option(min=1, help="Cut each episode short after so many.")] = None,
    training: Annotated[bool, Option("--training", help="Show how a maze's values changed in training.")] = False,
    seed: EpisodeSeed = 0,
    device: Device = None,
    overwrite: Overwrite = False,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Record play as a GIF or an MP4, with panels that explain it."""
    checkpoint, overrides = regrouped(checkpoint, overrides)
    if training and (show or layer or overrides or max_steps or episodes > 1):
        raise typer.BadParameter(
            "it plays no episode, and takes only --out, --fps and --scale", param_hint="--training"
        )
    with library():
        settings = overrides + as_overrides({"eval.max_steps": max_steps})
        weights = folders.find_weights(checkpoint)
        agent = evaluation.load_agent(weights, settings, device, trust_code)
        default = weights.with_name("training.gif" if training else "play.gif")
        out = out or (default if overwrite else unused_path(default))
        played = None
        if training:
            dqnctl.animate_training(weights, out, overwrite, fps, scale)
        else:
            panels = show.lower().replace(",", " ").split()
            played = dqnctl.animate(agent, out, episodes, seed, overwrite, panels, layer, fps, scale)
    say(f"Wrote {out}: return {played}" if played else f"Wrote {out}")
    if as_json:
        print(json.dumps({"out": str(out), **(played.summary() if played else {})}))


app.command()(experiments.plot)
app.command()(experiments.report)
app.command()(experiments.tune)


@app.command()
def save(
    out: Annotated[Path, Option(help="A .safetensors or .onnx file.")],
    checkpoint: Checkpoint = None,
    with_memory: Annotated[bool, Option("--with-memory", help="The whole state, which `load` continues.")] = False,
    overwrite: Overwrite = False,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Write one portable file: weights, the whole state, or an ONNX graph."""
    with library():
        source = dqnctl.save(checkpoint, out, with_memory, overwrite, trust_code)
        step, size = dqnctl.info(source)["step"], out.stat().st_size
    say(f"Wrote {out} ({decimal(size)}) from {source}, step {step:,}")
    if as_json:
        print(json.dumps({"out": str(out), "source": str(source), "step": step, "bytes": size}))


@app.command()
def info(checkpoint: Checkpoint = None, as_json: Json = False) -> None:
    """Say what a checkpoint holds."""
    with library():
        contents = dqnctl.info(checkpoint)
    print(json.dumps(contents) if as_json else describe(contents))


@app.command()
def presets(
    name: Annotated[str | None, Argument(metavar="NAME", help="A built-in name or a YAML file.")] = None,
    as_json: Json = False,
) -> None:
    """List the built-in presets, or print one as complete YAML to start from."""
    from dqnctl.config.layer import read_file, to_yaml
    from dqnctl.config.presets import built_in

    if name is None:
        listing = {name: read_file(path, from_user=False).values["description"] for name, path in built_in().items()}
        width = max(map(len, listing))
        print(
            json.dumps(listing) if as_json else "\n".join(f"{name:{width}}  {line}" for name, line in listing.items())
        )
        return
    with library():
        from dqnctl.planning.plan import preset_values

        values = preset_values(name)
    print(json.dumps(values) if as_json else to_yaml(values).rstrip())


def _follow(training: Callable[[Display], dqnctl.Result], as_json: bool) -> None:
    status = 0
    with library():
        try:
            with Display() as display:
                result = training(display)
        except dqnctl.Interrupted as interruption:
            result = interruption.result
            status = exit_status(result.stopped_by)
    say_result(result)
    if as_json:
        print(json.dumps(result.summary()))
    raise typer.Exit(status)
