"""Trains dqnctl with nothing but an env on each task, and scores its last weights: 0 is random play, 1 the best.

    benchmarks/run suite --results runs/suite.jsonl --peers
    benchmarks/run suite tuned learner.n_step=5 --seeds 0-1 --jobs 2 --in-process
    benchmarks/run suite cartpole battery --units

A task's score is its median over the seeds, and counts as at most 1 in a mean.
"""

import argparse
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tasks.catalog import SPLITS, TASKS, chosen
from tasks.report import report
from tasks.runs import PEER, PEERS, Case, run_dqnctl, run_peer
from tasks.units import UNITS

from dqnctl.experiments.groups import parse_seeds


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("words", nargs="*", metavar="TASK | KEY=VALUE", help=f"{', '.join([*SPLITS, *TASKS])}; or dqnctl's overrides")
    add("--seeds", type=parse_seeds, default="0-4", help="as in 3, 0-4 (the default) or 1,3,7")
    add("--jobs", type=int, default=1, help="runs at a time, each pinned to one core")
    add("--results", type=Path, help="gets a JSON line for each run; those that it has already are skipped")
    add("--report", action="store_true", help="run nothing, and report all that --results holds")
    add("--in-process", action="store_true", help="train in lasting workers, which saves each run's start-up")
    add("--units", action="store_true", help=f"also run each task with {', '.join(UNITS)}")
    add("--peers", action="store_true", help="also run SB3's PPO and DQN, for as long as dqnctl's command took")
    add("--peer-seeds", type=parse_seeds, help="those of --seeds that the peers run; by default, all")
    options = parser.parse_intermixed_args()
    names = [word for word in options.words if "=" not in word]
    if unknown := set(names) - {*SPLITS, *TASKS}:
        parser.error(f"no task is called {', '.join(sorted(unknown))}")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.report and not (options.results and options.results.exists()):
        parser.error("--report needs the file of an earlier --results")
    if options.peers and options.in_process:
        parser.error("--peers get the time of dqnctl's whole command, which --in-process does not measure")
    if options.peers and not PEER[0].exists():
        parser.error("the peers are not installed; benchmarks/run does that")
    options.tasks, options.overrides = chosen(names), [word for word in options.words if "=" in word]
    return options


def read(results):
    return [json.loads(line) for line in results.read_text().splitlines()] if results.exists() else []


def case_of(record):
    return Case(*(record[key] for key in Case._fields))


def complete(case, options):
    """Does those of a case's runs that the results lack, and tells whether they all finished."""
    done = {record["side"]: record for record in read(options.results) if case_of(record) == case}
    if not options.in_process and done.get("dqnctl", {}).get("in_process"):
        done = {}  # its time leaves out the start-up
    with_peers = options.peers and case.seed in (options.peer_seeds or options.seeds)
    for side in ("dqnctl", *PEERS) if with_peers else ("dqnctl",):
        if side in done:
            continue
        label = " ".join(filter(None, [side, case.task, case.units, f"seed {case.seed}"]))
        try:
            if side in PEERS:
                outcome = run_peer(case, side, done["dqnctl"]["seconds"])
            else:
                outcome = run_dqnctl(case, options.in_process)
        except Exception as error:  # one failure should not cost the hours of runs behind it
            print(f"{label} failed: {type(error).__name__}: {error}", file=sys.stderr)
            return False
        done[side] = {**case._asdict(), "split": TASKS[case.task].split, "side": side, **outcome}
        with options.results.open("ab", buffering=0) as file:  # one write, so that workers' lines never mix
            file.write(f"{json.dumps(done[side])}\n".encode())
        print(f"{label}: {outcome['last']:.2f} in {outcome['seconds']:.0f} s", file=sys.stderr)
    return True


def pin(cores):
    os.sched_setaffinity(0, [cores.get()])


def complete_all(cases, options):
    context, available = multiprocessing.get_context("spawn"), sorted(os.sched_getaffinity(0))
    cores = context.SimpleQueue()
    for job in range(options.jobs):
        cores.put(available[job % len(available)])
    with ProcessPoolExecutor(options.jobs, context, pin, (cores,)) as pool:
        try:
            return list(pool.map(partial(complete, options=options), cases))
        except KeyboardInterrupt:  # the workers would go on to the cases that they have been handed
            for worker in multiprocessing.active_children():
                worker.kill()
            sys.exit(130)


def main():
    options = parse_options()
    if options.report:
        print(report(read(options.results)))
        return
    variants = [None, *UNITS] if options.units else [None]
    # Seed by seed, so that a partial file covers every task.
    cases = [
        Case(task, seed, units, options.overrides)
        for seed in options.seeds
        for task in options.tasks
        for units in variants
    ]
    with TemporaryDirectory() as folder:
        options.results = options.results or Path(folder, "results.jsonl")
        options.results.parent.mkdir(parents=True, exist_ok=True)
        finished = complete_all(cases, options)
        print(report(record for record in read(options.results) if case_of(record) in cases))
    if not all(finished):
        sys.exit(f"{finished.count(False)} runs failed, and are missing from the report.")


if __name__ == "__main__":
    main()
