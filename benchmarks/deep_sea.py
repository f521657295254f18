"""Trains a preset on bsuite's Deep Sea, and epsilon-greedy beside it, and says at which episode each run solved it.

By bsuite's criterion, that is when the share of bad episodes so far first falls below 0.9.
"""

import argparse
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

from tasks.runs import BARE, table, timed
from tasks.task import FOLDER

import dqnctl
from dqnctl.experiments.groups import parse_seeds


def solved_at(returns):
    """An episode is bad if it leaves the diagonal, and so misses the treasure and its return of 0.99."""
    bad_so_far = accumulate(value < 0.5 for value in returns)
    return next((episode for episode, bad in enumerate(bad_so_far, 1) if bad / episode < 0.9), None)


def training_returns(preset, settings):
    with TemporaryDirectory() as folder:
        result = dqnctl.train(preset, settings, out=Path(folder, "run"))
        return [float(row["return"]) for row in table(result.run / "episodes.csv")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="for the preset")
    parser.add_argument("--preset", default="bootstrapped")
    parser.add_argument("--size", type=int, default=30)
    parser.add_argument("--episodes", type=int, default=10_000)
    parser.add_argument("--seeds", type=parse_seeds, default="0-4", help="as in 3, 0-4 (the default) or 1,3,7")
    parser.add_argument("--alone", action="store_true", help="leave out epsilon-greedy")
    options = parser.parse_intermixed_args()
    task = [
        f"env.id={FOLDER}/borrowed/behaviour_suite.py:DeepSea",
        f"env.kwargs={{size: {options.size}}}",
        f"run.steps={options.size * options.episodes}",
    ]
    sides = {options.preset: (options.preset, options.overrides)}
    if not options.alone:
        sides["epsilon-greedy"] = BARE, ["policy.max_repeat=1"]
    for name, (preset, overrides) in sides.items():
        solved = 0
        for seed in options.seeds:
            with timed() as times:
                returns = training_returns(preset, [*task, f"run.seed={seed}", *overrides])[: options.episodes]
            episode = solved_at(returns)
            solved += episode is not None
            verdict = f"solved at episode {episode:,}" if episode else f"not solved in {len(returns):,} episodes"
            print(f"{name}, seed {seed}: {verdict} ({times['seconds']:.0f} s)", flush=True)
        print(f"{name} solved size {options.size} on {solved} of {len(options.seeds)} seeds")


if __name__ == "__main__":
    main()
