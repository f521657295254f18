"""Trains the entries of zoo.yml with dqnctl and with SB3, and says whether our median is within SB3's range of seeds.

Both use one thread, and are scored by their last weights. Runs that the results file already has are not repeated.
"""

import argparse
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from statistics import median
from typing import NamedTuple

import yaml
from common import HERE, dqnctl, hardware, peer

from dqnctl.experiments.groups import parse_seeds

ZOO = HERE / "zoo.yml"
ENTRIES = yaml.safe_load(ZOO.read_text())


class Run(NamedTuple):
    library: str
    env: str
    seed: int
    steps: int
    episodes: int


def score_dqnctl(run):
    settings = [f"run.steps={run.steps}", "run.threads=1", "eval.every=null", f"eval.episodes={run.episodes}"]
    with tempfile.TemporaryDirectory() as folder:
        result = dqnctl(
            "train", ZOO, *settings, "--env", run.env, "--seed", run.seed, "--device", "cpu", "--out", folder
        )
    return {"mean": result["eval"]["mean"], "wall": result["wall"]}


def score_sb3(run):
    result = peer(
        "sb3_zoo", json.dumps([run.env, ENTRIES[run.env] | {"n_timesteps": run.steps}, run.seed, run.episodes])
    )
    return {"mean": result["mean"], "wall": result["wall"]}


SCORERS = {"dqnctl": score_dqnctl, "SB3": score_sb3}


def measure(runs, path, jobs):
    rows = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    results = {Run(**row["run"]): row for row in rows}
    path.parent.mkdir(parents=True, exist_ok=True)
    pool = ThreadPoolExecutor(jobs)
    started = {pool.submit(SCORERS[run.library], run): run for run in runs if run not in results}
    try:
        for future in as_completed(started):
            run = started[future]
            results[run] = {"run": run._asdict(), **future.result()}
            with path.open("a") as file:
                print(json.dumps(results[run]), file=file)
            print(f"{run.env}, {run.library}, seed {run.seed}: {results[run]['mean']:.1f}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    return {run: results[run] for run in runs}


def summarize(env, results):
    scores = {}
    for library in SCORERS:
        rows = [row for run, row in results.items() if (run.env, run.library) == (env, library)]
        scores[library] = sorted(row["mean"] for row in rows)
        each, seconds = " ".join(f"{x:.1f}" for x in scores[library]), median(row["wall"] for row in rows)
        print(f"{env}, {library}: median {median(scores[library]):.1f} of {each}; {seconds:.0f} s a run")
    ours, low, high = median(scores["dqnctl"]), scores["SB3"][0], scores["SB3"][-1]
    print(f"{env}: our median is {'below' if ours < low else 'above' if ours > high else 'within'} the range of SB3")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=list(ENTRIES), help=f"any of {', '.join(ENTRIES)}")
    parser.add_argument("--seeds", type=parse_seeds, default="0-4")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--results", type=Path, default=Path("runs/zoo.jsonl"))
    parser.add_argument("--steps", type=int, help="in place of each entry's budget")
    parser.add_argument("--episodes", type=int, default=100)
    options = parser.parse_args()
    print(hardware())
    wanted = [
        Run(library, env, seed, options.steps or ENTRIES[env]["n_timesteps"], options.episodes)
        for seed in options.seeds
        for env in options.envs
        for library in SCORERS
    ]
    measured = measure(wanted, options.results, options.jobs)
    for name in options.envs:
        summarize(name, measured)
