"""Reads one layer of settings, from YAML, a mapping or KEY=VALUE, and remembers where each key stood."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

import yaml

from dqnctl.errors import InputError

MAX_BYTES = 100_000
MAX_VALUES = 20_000  # with aliases expanded
MAX_DEPTH = 20

Key = tuple[str, ...]


@dataclass
class Layer:
    name: str
    values: dict[str, Any] = field(default_factory=dict)
    from_user: bool = True  # written by the user, not shipped or stored by us
    folder: Path = Path()  # which the files that it names are relative to
    places: dict[Key, str] = field(default_factory=dict)
    blanks: set[Key] = field(default_factory=set)  # keys with nothing after them, as opposed to `null`
    warning: str | None = None  # what its file asked for, and its values could not carry over

    def where(self, key: Key) -> str:
        return self.places.get(key, self.name)


def read_file(path: Path, from_user: bool) -> Layer:
    try:
        with path.open("rb") as file:
            source = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    layer = Layer(str(path), from_user=from_user, folder=path.parent)
    values = _parse(source, layer, ())
    if not isinstance(values, dict | None):
        raise InputError(f"{path}: a preset is made of sections, such as `env: {{id: CartPole-v1}}`.")
    layer.values = values or {}
    return layer


def read_mapping(settings: Mapping[str, Any]) -> Layer:
    """Settings given in Python. The outermost keys may be dotted."""
    layer = Layer("the settings")
    layer.values = nested({str(name): _plain(value, layer, (str(name),)) for name, value in settings.items()})
    return layer


def read_overrides(texts: Iterable[str]) -> Layer:
    """All of them as one layer, so that their order matters only where a key is given twice."""
    overrides = Layer("the overrides")
    for text in texts:
        name, equals, source = text.partition("=")
        key = tuple(name.strip().split("."))
        if len(key) > MAX_DEPTH or not equals or not all(key) or not source.strip():
            raise InputError(f"{text!r} is not an override. Write KEY=VALUE with no spaces, as in run.steps=20000.")
        single = Layer(f"override {text!r}")
        value = _parse(source, single, key)
        overrides.values = overlaid(overrides.values, nested({".".join(key): value}))
        overrides.places |= dict.fromkeys([*single.places, *(key[: end + 1] for end in range(len(key)))], single.name)
    return overrides


def overlaid(earlier: Any, later: Any) -> Any:
    """Nested values, with the later ones laid over the earlier."""
    if {type(earlier), type(later)} == {str, dict}:  # as in policy=softmax policy.temperature=2
        earlier, later = ({"type": value} if isinstance(value, str) else value for value in (earlier, later))
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {name: overlaid(earlier.get(name), value) for name, value in later.items()}
    return later


def nested(dotted: dict[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in dotted.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        values = overlaid(values, value)
    return values


def to_yaml(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def _plain(value: Any, layer: Layer, key: Key) -> Any:
    """A copy of the value as YAML would give it."""
    if len(key) > MAX_DEPTH:
        raise InputError(f"{layer.name}: {key[0]} is nested deeper than {MAX_DEPTH} levels.")
    if hasattr(value, "tolist") and not isinstance(value, type):  # an array or a scalar of NumPy's
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: _plain(inner, layer, (*key, str(name))) for name, inner in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(inner, layer, (*key, str(index))) for index, inner in enumerate(value)]
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    raise InputError(
        f"{layer.name}: {'.'.join(key)} is a {type(value).__name__}, which cannot be stored with the run. "
        "Give numbers, text, lists or dicts, and name code as 'file.py:Name'."
    )


class _Scalars(yaml.resolver.Resolver):
    """Takes scalars as people mean them: 1e-4 is a number, 010 is ten, and 1:30 and dates stay text."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag = super().resolve(kind, value, implicit)
        if kind is yaml.ScalarNode and implicit[0]:
            if re.fullmatch(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+", value):
                return "tag:yaml.org,2002:float"
            if ":" in value or tag.endswith("timestamp"):
                return "tag:yaml.org,2002:str"
        return tag


class _Loader(yaml.SafeLoader, _Scalars):
    pass


class _Dumper(yaml.SafeDumper, _Scalars):
    pass


_Dumper.add_representer(list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True))
_Loader.add_constructor("tag:yaml.org,2002:int", lambda _, node: int(node.value, 10 if node.value.isdigit() else 0))


def _parse(source: str | bytes, layer: Layer, root: Key) -> Any:
    if len(source) > MAX_BYTES:
        raise InputError(f"{layer.name[:200]}: a preset may be at most {MAX_BYTES:,} bytes long.")
    try:
        node = yaml.compose(source, _Loader)
        if node is None:
            return None
        _survey(node, layer, root)
        return _Loader("").construct_document(node)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark and not root else ""
        hint = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        raise InputError(f"{layer.name}{line}: not valid YAML: {error.problem}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{layer.name}: not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{layer.name}: nested deeper than {MAX_DEPTH} levels.") from None
    except InputError:
        raise
    except (ValueError, KeyError, AttributeError, TypeError) as error:  # a value that does not fit its !!tag
        raise InputError(f"{layer.name}: not valid YAML: {error}.") from None


def _survey(document: yaml.Node, layer: Layer, root: Key) -> None:
    """Notes each key's line, and refuses repeated keys and documents that aliases blow up."""
    pending, visited = [(document, root)], 0
    while pending:
        node, key = pending.pop()
        visited += 1
        if len(key) > MAX_DEPTH:
            raise InputError(f"{layer.name}: nested deeper than {MAX_DEPTH} levels.")
        if visited + len(pending) > MAX_VALUES:
            raise InputError(f"{layer.name}: more than {MAX_VALUES:,} values, with aliases expanded.")
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, (*key, str(index))) for index, item in enumerate(node.value)]
        elif isinstance(node, yaml.MappingNode):
            for name, value in node.value:
                line = name.start_mark.line + 1
                if not isinstance(name, yaml.ScalarNode):
                    raise InputError(f"{layer.name}:{line}: a key must be a plain name.")
                child = (*key, name.value)
                if child in layer.places:
                    raise InputError(
                        f"{layer.name}:{line}: {'.'.join(child)} is given twice (first at "
                        f"{layer.places[child]}). Keep one."
                    )
                layer.places[child] = f"{layer.name}:{line}"
                if value.value == "" and value.tag.endswith("null"):
                    layer.blanks.add(child)
                pending.append((value, child))
