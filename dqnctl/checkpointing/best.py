"""A run's best weights, which are always those of a row of its `evals.csv`, and of its present task."""

import shutil
from contextlib import suppress
from pathlib import Path

from dqnctl.checkpointing.header import Header, read_header
from dqnctl.core.files import replacing, unused_path, writing
from dqnctl.core.folder import BEST, EARLIER_BEST
from dqnctl.core.progress import Best
from dqnctl.errors import InputError


def best_in(folder: Path) -> Best | None:
    header = _header(folder / BEST)  # with the file gone, the next evaluation is the best
    return Best(header.step, header.mean) if header and header.mean is not None else None


def best_at(checkpoint: Header, folder: Path) -> Path | None:
    """The file of the weights that were the best when this checkpoint was written."""
    assert checkpoint.train_state
    evaluated = checkpoint.train_state.evaluated_step
    for path in (folder / BEST, folder / EARLIER_BEST):
        if (header := _header(path)) and evaluated is not None and header.step <= evaluated:
            return path
    return None


def back_up_best(folder: Path) -> None:
    """Call it before the first new best after a checkpoint, since a kill would take the run back to there."""
    if (folder / BEST).exists():
        with replacing(folder / EARLIER_BEST) as partial:
            shutil.copyfile(folder / BEST, partial)


def roll_back_best(checkpoint: Header, folder: Path, will_repeat: bool) -> None:
    """Undoes the evaluations after the checkpoint. Their best weights are kept, unless the run will find them again."""
    if (earlier := best_at(checkpoint, folder)) != folder / BEST:
        if not will_repeat:
            set_best_aside(folder)
        with writing(folder / BEST):
            if earlier:
                earlier.replace(folder / BEST)
            elif best_in(folder):
                (folder / BEST).unlink()


def set_best_aside(folder: Path) -> Path | None:
    """Gives the new name of the best weights, if there were any."""
    if not (best := best_in(folder)):
        return None
    with writing(folder / BEST):
        return (folder / BEST).rename(unused_path((folder / BEST).with_stem(f"best-step-{best.step}")))


def best_fits_task(checkpoint: Header, folder: Path) -> bool:
    """It may not in a run of format 2, which kept its best weights through a change of the task."""
    header = _header(folder / BEST)
    return not header or header.identity().has_same_task(checkpoint.identity())


def _header(path: Path) -> Header | None:
    with suppress(InputError):
        return read_header(path)
    return None
