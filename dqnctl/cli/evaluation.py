"""The commands that play episodes and report on them."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import dqnctl
from dqnctl.cli.display import describe_evaluation, harmless, say
from dqnctl.cli.options import (
    Checkpoint,
    Device,
    Episodes,
    EpisodeSeed,
    Json,
    Overrides,
    Overwrite,
    TrustCode,
    as_overrides,
    library,
    regrouped,
)
from dqnctl.core import folder as folders
from dqnctl.core.files import unused_path, write_text
from dqnctl.core.outputs import output_path
from dqnctl.errors import InputError

if TYPE_CHECKING:
    from dqnctl.agent import Agent


def evaluate(
    checkpoint: Checkpoint = None,
    overrides: Overrides = None,
    episodes: Episodes = None,
    seed: EpisodeSeed = 0,
    baseline: Annotated[
        list[str] | None,
        Option(help="Also play the episodes with `random`, a checkpoint or file.py:function. Repeatable."),
    ] = None,
    name: Annotated[str | None, Option(help="Keep the result with the run, as evaluations/NAME.json.")] = None,
    device: Device = None,
    overwrite: Overwrite = False,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Play whole episodes and report their returns."""
    checkpoint, overrides = regrouped(checkpoint, overrides)
    is_group, played = bool(checkpoint and folders.is_group(checkpoint)), []
    with library():
        runs = _runs_in(Path(checkpoint)) if checkpoint and is_group else [checkpoint]
        files = {path: _named_file(path, name, overwrite) for path in map(folders.find_weights, runs)}
        for weights, file in files.items():
            agent = load_agent(weights, overrides, device, trust_code)
            evaluation = dqnctl.evaluate(agent, episodes, seed, baseline or [], trust_code=trust_code)
            played.append((weights.parent, agent.step, evaluation))
            if file:
                facts = {"step": agent.step, "weights": weights.name, "seed": seed, "overrides": overrides}
                write_text(file, json.dumps(evaluation.summary() | facts) + "\n")
                say(f"Wrote {file}")
    if not is_group:
        print(json.dumps(evaluation.summary()) if as_json else describe_evaluation(evaluation))
    elif as_json:
        print(json.dumps({"runs": [{"run": str(run), "step": step, **x.summary()} for run, step, x in played]}))
    else:
        for run, step, evaluation in played:
            print(describe_evaluation(evaluation, harmless(f"{run}, from step {step:,}: return")))


def record(
    checkpoint: Checkpoint = None,
    overrides: Overrides = None,
    out: Annotated[Path | None, Option(help="A .csv or .parquet file. Default: steps.csv beside the weights.")] = None,
    episodes: Episodes = None,
    seed: EpisodeSeed = 0,
    device: Device = None,
    overwrite: Overwrite = False,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Play like `eval`, and write a row for each decision."""
    checkpoint, overrides = regrouped(checkpoint, overrides)
    with library():
        weights = folders.find_weights(checkpoint)
        default = weights.with_name("steps.csv")
        out = out or (default if overwrite else unused_path(default))
        evaluation = dqnctl.record(load_agent(weights, overrides, device, trust_code), out, episodes, seed, overwrite)
    rows = sum(evaluation.lengths)
    say(f"Wrote {out}: {rows:,} decisions, return {evaluation}")
    if as_json:
        print(json.dumps({"out": str(out), "rows": rows, **evaluation.summary()}))


def load_agent(weights: Path, overrides: list[str], device: str | None, trust_code: bool) -> "Agent":
    agent = dqnctl.load(weights, overrides + as_overrides({"run.device": device}), trust_code)
    say(f"Using {weights}, from step {agent.step:,}, on {agent.config.env.id}")
    return agent


def _runs_in(group: Path) -> list[Path]:
    from dqnctl.experiments.groups import members_of

    return [group / name for name in members_of(group) if folders.holds_run(group / name)]


def _named_file(weights: Path, name: str | None, overwrite: bool) -> Path | None:
    if name is None:
        return None
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise InputError(f"--name takes up to 64 letters, digits, dots and dashes, as in --name test, not {name!r}.")
    if not folders.holds_run(run := folders.folder_of(weights) or weights.parent):
        raise InputError(f"--name keeps an evaluation in a run folder, and {weights} lies in none. Use --json instead.")
    if (file := run / folders.EVALUATIONS / f"{name}.json").exists() and not overwrite:
        raise InputError(f"{file} exists. Give another --name, or --overwrite.")
    return output_path(file, (".json",), overwrite)
