"""Finds presets, follows `extends`, and stacks the layers."""

import os
from collections.abc import Iterable
from pathlib import Path

from dqnctl.config import defaults
from dqnctl.config.layer import Layer, read_file, read_overrides
from dqnctl.config.merge import Settings
from dqnctl.errors import InputError, did_you_mean

MAX_EXTENDS = 20

_PACKAGE = Path(__file__).parents[1]
_FOLDERS = (_PACKAGE / "presets", _PACKAGE.parent / "presets")  # in a wheel, in a checkout


def built_in() -> dict[str, Path]:
    folder = next(folder for folder in _FOLDERS if folder.is_dir())
    return {path.stem: path for path in sorted(folder.glob("*.yaml"), key=lambda path: path.stem)}


def load_preset(preset: str | Path, overrides: Iterable[str] = ()) -> Settings:
    return stack([*_chain(_find(str(preset), Path(), "")), read_overrides(overrides)])


def stack(layers: list[Layer]) -> Settings:
    """Merges the layers over the defaults that go with their choices."""
    return Settings([*defaults.under(layers), *layers])


def _find(name: str, folder: Path, where: str) -> Path:
    presets = built_in()
    if name in presets:
        return presets[name]
    path = folder / os.path.expanduser(name)  # noqa: PTH111  (pathlib raises on an unknown ~user)
    if os.path.exists(path):  # noqa: PTH110  (pathlib raises on a name that is too long)
        return path
    hint = did_you_mean(Path(name).stem, presets) or " `dqnctl presets` lists the built-in ones."
    raise InputError(f"{where}{name!r} is neither a file nor a built-in preset.{hint}")


def _chain(path: Path) -> list[Layer]:
    """The file and all that it extends, the furthest ancestor first."""
    layers: list[Layer] = []
    seen = {path.resolve()}
    while True:
        layer = read_file(path, from_user=path not in built_in().values())
        if layers:
            layer.values.pop("description", None)  # it describes the parent
        layers.insert(0, layer)
        if (parent := layer.values.pop("extends", None)) is None:
            return layers
        where = f"{layer.where(('extends',))}: "
        if not isinstance(parent, str):
            raise InputError(f"{where}extends must be one built-in name or one path.")
        path = _find(parent, path.parent, where)
        if path.resolve() in seen:
            raise InputError(f"{where}extends leads back to {path}, in a loop.")
        if len(layers) > MAX_EXTENDS:
            raise InputError(f"{where}extends may be at most {MAX_EXTENDS} files deep.")
        seen.add(path.resolve())
