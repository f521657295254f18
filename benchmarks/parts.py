"""What the examples cost for each step, beside built-in parts that do about as much work."""

import time
from statistics import median

from common import HERE, filled_loop, hardware

BUILT_IN = {
    "expected_sarsa": ["learner.munchausen=true"],  # which also mixes the next actions' values
    "reward_prediction": ["network.dueling=average"],  # which also adds layers to the features
    "recent_sampler": ["memory.type=proportional"],
    "resets": [],
}
STEPS, REPEATS = 4000, 5


def microseconds(preset, overrides):
    with filled_loop(preset, overrides, steps=1000) as loop:
        next(now for _, now in loop if now >= 1200)
        first, started = loop.now, time.process_time()
        last = next(now for _, now in loop if now >= first + STEPS)
        return 1e6 * (time.process_time() - started) / (last - first)


if __name__ == "__main__":
    print(f"{hardware()}; medians of {REPEATS}, in processor time")
    for name, switches in BUILT_IN.items():
        example = HERE.parent / f"examples/{name}.yaml"
        sides = [(example, []), ("dqn-cartpole", switches), (example, ["run.eager=true"])]
        ours, built_in, eager = map(
            median, zip(*([microseconds(*side) for side in sides] for _ in range(REPEATS)), strict=True)
        )
        other = " ".join(switches) or "plain DQN"
        print(f"{name:18}{ours:5.0f} us a step, {ours / built_in:.2f} times {other}; eager {eager:.0f}")
