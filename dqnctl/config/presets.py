"""Finds presets, follows `extends`, and stacks the layers."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dqnctl.config import defaults
from dqnctl.config.budget import lengths_for_more_steps
from dqnctl.config.layer import Layer, nested, read_file, read_mapping, read_overrides
from dqnctl.config.merge import Settings
from dqnctl.config.migrations import FORMAT_VERSION, migrated
from dqnctl.config.zoo import is_zoo_file, zoo_layer
from dqnctl.errors import InputError, did_you_mean

MAX_EXTENDS = 20

Preset = str | Path | Mapping[str, Any] | None
"""A built-in name, a file, the settings themselves, or nothing but the defaults."""

_PACKAGE = Path(__file__).parents[1]
_FOLDERS = (_PACKAGE / "presets", _PACKAGE.parent / "presets")  # in a wheel, in a checkout


def built_in() -> dict[str, Path]:
    folder = next(folder for folder in _FOLDERS if folder.is_dir())
    return {path.stem: path for path in sorted(folder.glob("*.yaml"), key=lambda path: path.stem)}


def load_preset(preset: Preset, overrides: Iterable[str] = (), unset: dict[str, Any] | None = None) -> Settings:
    """`unset` has values to take in place of the defaults. They are of a format that had no default recipe."""
    below = [Layer("the stored run", unset, from_user=False)] if unset else []
    first, *later = *_layers(preset), read_overrides(overrides)
    return stack([*below, zoo_layer(first, later) if is_zoo_file(first) else first, *later], with_recipe=not unset)


def run_name(preset: Preset, env_id: str) -> str:
    """What a new folder is named after: the preset if it has a name, and otherwise the env."""
    return Path(preset).stem if isinstance(preset, str | Path) else env_name(env_id)


def env_name(env_id: str) -> str:
    """The env's id as a folder's name."""
    return re.sub(r"[^\w-]+", "-", env_id.rpartition(":")[2])


def stack(layers: list[Layer], under_way: bool = False, with_recipe: bool = True) -> Settings:
    """Merges the layers over the defaults that go with their choices. `under_way` is for a run that goes on."""
    layers = [*(x for x in defaults.under(layers) if with_recipe or x.name != "the default recipe"), *layers]
    settings = Settings(layers)
    if lengths := lengths_for_more_steps(settings, under_way):
        return Settings([*layers, Layer("the larger budget", nested(lengths), from_user=False)])
    return settings


def _layers(preset: Preset) -> list[Layer]:
    if isinstance(preset, str | Path):
        return _chain(_find(str(preset), Path(), ""))
    if not isinstance(preset, Mapping | None):
        raise InputError(f"A preset is a name, a path or a dict of settings, not a {type(preset).__name__}.")
    layer = read_mapping(preset or {})
    parent = _parent(layer)
    return [*(_chain(parent, is_parent=True) if parent else []), layer]


def _find(name: str, folder: Path, where: str) -> Path:
    presets = built_in()
    if name in presets:
        return presets[name]
    path = folder / os.path.expanduser(name)  # noqa: PTH111  (pathlib raises on an unknown ~user)
    if os.path.exists(path):  # noqa: PTH110  (pathlib raises on a name that is too long)
        return path
    hint = did_you_mean(Path(name).stem, presets) or " `dqnctl presets` lists the built-in ones."
    raise InputError(f"{where}{name!r} is neither a file nor a built-in preset.{hint}")


def _chain(path: Path, is_parent: bool = False) -> list[Layer]:
    """The file and all that it extends, the furthest ancestor first."""
    layers: list[Layer] = []
    seen = {path.resolve()}
    while True:
        layer = read_file(path, from_user=path not in built_in().values())
        if layers or is_parent:
            layer.values.pop("description", None)  # it describes the parent
        parent = _parent(layer)
        layers[:0] = _up_to_date(layer, path)
        if parent is None:
            return layers
        path, where = parent, f"{layer.where(('extends',))}: "
        if path.resolve() in seen:
            raise InputError(f"{where}extends leads back to {path}, in a loop.")
        if len(seen) > MAX_EXTENDS:
            raise InputError(f"{where}extends may be at most {MAX_EXTENDS} files deep.")
        seen.add(path.resolve())


def _parent(layer: Layer) -> Path | None:
    """Takes `extends` out of the layer, and finds the file that it names."""
    name, where = layer.values.pop("extends", None), f"{layer.where(('extends',))}: "
    if not isinstance(name, str | None):
        raise InputError(f"{where}extends must be one built-in name or one path.")
    return None if name is None else _find(name, layer.folder, where)


def _up_to_date(layer: Layer, path: Path) -> list[Layer]:
    """A run's config.yaml is read in the format that its manifest names. What that adds is not the user's choice."""
    try:
        format = int(json.loads(path.with_name("run.json").read_bytes())["format"])
    except (OSError, ValueError, TypeError, KeyError):
        return [layer]
    if path.name != "config.yaml" or format >= FORMAT_VERSION:
        return [layer]
    values = migrated(layer.values, format)
    return [
        Layer(layer.name, values, from_user=False, folder=layer.folder),
        replace(layer, values=_only(values, layer.values)),
    ]


def _only(values: Any, keys: Any) -> Any:
    return {name: _only(values[name], inner) for name, inner in keys.items()} if isinstance(keys, dict) else values
