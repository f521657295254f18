"""Four seeds side by side against one after another, and a search from the poor preset in the docs."""

import re
import tempfile
from pathlib import Path

from common import CARTPOLE, HERE, dqnctl, hardware

if __name__ == "__main__":
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        serial = sum(
            dqnctl("train", CARTPOLE, "--seed", seed, "--out", f"{folder}/{seed}")["wall"] for seed in range(4)
        )
        group = dqnctl("train", CARTPOLE, "--seeds", "0-3", "--out", f"{folder}/group")["wall"]
        print(f"4 seeds: {group:.1f} s as a group, {serial:.1f} s one by one ({group / serial:.0%})", flush=True)

        poor = Path(folder, "poor.yaml")
        poor.write_text(
            re.search(r"```yaml\n(.*?)```", (HERE.parent / "docs/experiments.md").read_text(), re.DOTALL)[1]
        )
        print(f"The poor preset scores {dqnctl('train', poor, '--out', f'{folder}/poor')['eval']['mean']:.1f}")
        study = dqnctl("tune", poor, "--trials", 30, "--out", f"{folder}/study")
        print(
            f"30 trials in {study['wall']:.0f} s: {study['pruned']} pruned, {study['steps_saved']:.0%} of steps saved"
        )
        print(f"The winner scores {study['best_value']:.1f} on fresh seeds: {study['best_settings']}")
