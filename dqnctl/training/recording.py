"""Writes a row for each decision of an agent."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dqnctl.agent import Agent
from dqnctl.core.evaluation import Evaluation
from dqnctl.core.files import replacing
from dqnctl.core.spaces import Rows
from dqnctl.envs import EnvFactory
from dqnctl.envs.vector import VectorEnv
from dqnctl.errors import missing_extra
from dqnctl.loggers.csv_log import column_name
from dqnctl.training.evaluation import Decided, Stepped, agent_player, new_episodes, rollout, streams_for

SUFFIXES = (".csv", ".parquet")
CELLS_AT_ONCE = 200_000
BUFFER_BYTES = 2**29  # for the episodes in progress, if all of them last until eval.max_steps

Table = dict[str, NDArray[Any]]


def record(agent: Agent, factory: EnvFactory, count: int, seed: int, out: Path) -> Evaluation:
    """Plays the episodes that `play` does. In the file they follow one another, each of them whole."""
    is_parquet = out.suffix.lower() == ".parquet"
    if is_parquet and not find_spec("pyarrow"):
        raise missing_extra("Parquet", "parquet")
    columns, settings, episodes = _Columns(agent, factory), agent.config.eval, new_episodes(count, seed)
    width = min(streams_for(settings, count), max(1, BUFFER_BYTES // (settings.max_steps * columns.dtype.itemsize)))
    size = max(1, CELLS_AT_ONCE // columns.count)
    events = rollout(agent_player(agent, width), lambda: factory.vector_env(width), episodes, seed, settings)
    with closing(events), replacing(out) as partial:
        batches = _in_order(_decisions(events, columns.dtype), size)
        tables = (columns.table(x[start : start + size]) for x in batches for start in range(0, len(x), size))
        (_write_parquet if is_parquet else _write_csv)(partial, tables)
    return Evaluation(episodes)


class _Columns:
    """From decisions to named columns, in the env's own units."""

    def __init__(self, agent: Agent, factory: EnvFactory) -> None:
        self._spaces, self._scaling, actions = agent.spaces, agent.scaling, factory.action_names()
        self._action_names = np.array(actions, object)
        # Actions that are no plain numbers go by their index, beside a name that spells them out.
        self._actions = np.array([x if isinstance(x, int) else index for index, x in enumerate(agent.spaces.actions)])
        features = factory.feature_names()
        self._features = _distinct(
            [name if re.fullmatch(r"obs(\[\d+\])?", name) else f"obs.{name}" for name in features]
        )
        self._values, self._masks = (_distinct([f"{kind}.{name}" for name in actions]) for kind in ("value", "mask"))
        self.count = len(features) + 2 * len(actions)
        self.dtype = np.dtype(
            [
                ("episode", np.int64),
                ("row", f"V{agent.spaces.row.itemsize}"),  # as plain bytes, which NumPy copies far more quickly
                ("action", np.int64),
                ("values", np.float32, (len(actions),)),
                ("reward", np.float64),
                ("terminal", bool),
                ("last", bool),
            ]
        )

    def table(self, decisions: Rows) -> Table:
        rows = decisions["row"].copy().view(self._spaces.row)
        observed = (self._scaling.unscale(rows[name]).reshape(len(rows), -1).T for name in self._spaces.input_fields)
        return {
            "episode": decisions["episode"],
            "step": rows["episode_step"],
            **dict(zip(self._features, chain(*observed), strict=True)),
            "action": self._actions[decisions["action"]],
            "action_name": self._action_names[decisions["action"]],
            **dict(zip(self._values, decisions["values"].T * self._scaling.reward_unit, strict=True)),
            "reward": decisions["reward"],
            "terminated": decisions["last"] & decisions["terminal"],
            "truncated": decisions["last"] & ~decisions["terminal"],
            **(dict(zip(self._masks, rows["mask"].T, strict=True)) if self._spaces.masked else {}),
        }


def _decisions(events: Iterator[tuple[VectorEnv, Decided | Stepped]], dtype: np.dtype[np.void]) -> Iterator[Rows]:
    """A record for each stream at each step. A stream that is not playing has the episode -1."""
    for envs, event in events:
        if isinstance(event, Decided):
            assert event.values is not None
            block = np.zeros(len(envs.rows), dtype)
            block["episode"] = [event.playing.get(stream, -1) for stream in range(len(block))]
            block["row"], block["action"] = envs.rows.view(dtype["row"]), event.actions
            block["values"] = event.values.cpu().numpy()
        else:
            block["reward"], block["terminal"] = envs.points, envs.rows["terminal"] & envs.ended
            if event.ended:
                block["last"][event.ended] = True
            yield block


def _in_order(blocks: Iterator[Rows], size: int) -> Iterator[Rows]:
    """Holds decisions back until all earlier episodes have ended, and gives at least `size` at a time if it can."""
    held, count, due = bytearray(), 0, 0  # the episodes before `due` have been given
    for block in blocks:
        held += block.tobytes()
        count += len(block)
        if count >= size and len(playing := block["episode"][block["episode"] >= 0]) and playing.min() > due:
            decisions, due = _sorted(held, block.dtype), playing.min()
            end = np.searchsorted(decisions["episode"], due)
            held, count = bytearray(decisions[end:].tobytes()), 0
            yield decisions[:end]
    yield _sorted(held, block.dtype)


def _sorted(held: bytearray, dtype: np.dtype[np.void]) -> Rows:
    decisions = np.frombuffer(held, dtype)
    order = np.argsort(decisions["episode"], kind="stable")
    return decisions.take(order[np.count_nonzero(decisions["episode"] < 0) :])


def _distinct(names: Sequence[str]) -> list[str]:
    names = [*map(column_name, names)]
    counts = Counter(names)
    return [f"{name} ({index})" if counts[name] > 1 else name for index, name in enumerate(names)]


def _write_csv(path: Path, tables: Iterator[Table]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        for index, table in enumerate(tables):
            if not index:
                csv.writer(file, lineterminator="\n").writerow(table)
            file.write("\n".join(map(",".join, zip(*map(_cells, table.values()), strict=True))) + "\n")


def _cells(column: NDArray[Any]) -> list[str]:
    if column.dtype == object:
        quoted = {name: _text_cell(name) for name in set(column)}
        return [quoted[name] for name in column]
    # Each distinct number is spelled once, with the fewest digits that its dtype needs.
    numbers, places = np.unique(column.astype(np.uint8) if column.dtype == bool else column, return_inverse=True)
    return numbers.astype(str).astype(object)[places].tolist()


def _text_cell(text: str) -> str:
    """A spreadsheet would take a leading =, +, - or @ for a formula, unless the cell holds only numbers."""
    is_formula = re.match(r"\s*[=+\-@]", text) and not re.fullmatch(r"-?[\d.]+(e[-+]\d+)?", text)
    return '"' + "'" * bool(is_formula) + column_name(text).replace('"', '""') + '"'


def _write_parquet(path: Path, tables: Iterator[Table]) -> None:
    import pyarrow  # type: ignore[import-untyped]
    from pyarrow import parquet

    first = pyarrow.table(next(tables))
    with parquet.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], map(pyarrow.table, tables)):
            writer.write_table(table)
