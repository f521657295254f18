"""Lays layers over one another, checking each value as it arrives so that errors can point at it."""

import os
import reprlib
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from dqnctl.config import sb3
from dqnctl.config.fields import CUSTOM_TYPE, is_plain_section, kinds_in, types_of, variant, walk
from dqnctl.config.kinds import (
    Arguments,
    Code,
    EnvId,
    Off,
    Schedule,
    Section,
    alternatives,
    describe,
    is_code,
    names,
    sections,
)
from dqnctl.config.layer import Key, Layer
from dqnctl.config.schema import Config
from dqnctl.errors import InputError, did_you_mean

_adapter = cache(TypeAdapter)


@dataclass(frozen=True)
class Provenance:
    where: str
    rank: int  # of the layer: later ones win
    chosen: bool  # the user gave a value other than the inherited one
    inherited: Any
    replaces: bool  # an earlier layer had set it too


class Settings:
    """A config, with the source of each key that a layer set."""

    def __init__(self, layers: list[Layer]) -> None:
        self.provenance: dict[str, Provenance] = {}
        self.named_code: set[str] = set()  # by the user, as opposed to by a checkpoint
        self.warnings = [layer.warning for layer in layers if layer.warning]
        values: dict[str, Any] = {}
        for rank, layer in enumerate(layers):
            values = _Merger(layer, rank, self.provenance, self.named_code).section(Config, values, layer.values, ())
        if "id" not in values.get("env", {}):
            raise InputError("No env is named. Add `env: {id: CartPole-v1}` to the preset, or pass --env.")
        self._require_whole_schedules(Config, values, ())
        self.config = Config.model_validate(values)

    def value(self, key: str) -> Any:
        return reduce(getattr, key.split("."), self.config)

    def error(self, message: str, *keys: str) -> InputError:
        """An error that points at the place where the latest of these keys was set."""
        provenance = [self.provenance[key] for key in keys if key in self.provenance]
        return InputError(
            f"{max(provenance, key=lambda source: source.rank).where}: {message}" if provenance else message
        )

    def _require_whole_schedules(self, kind: Any, values: dict[str, Any], key: Key) -> None:
        section = variant(types_of(kind), values["type"]) if "type" in values else sections(kind)[0]
        missing = [name for name, field in section.model_fields.items() if field.is_required() and name not in values]
        if issubclass(section, Schedule) and missing:
            dotted = ".".join(key)
            raise self.error(f"the schedule {dotted} also needs {' and '.join(missing)}.", dotted)
        for name, inner in kinds_in(section).items():
            if sections(inner) and isinstance(values.get(name), dict):
                self._require_whole_schedules(inner, values[name], (*key, name))


@dataclass
class _Merger:
    layer: Layer
    rank: int
    provenance: dict[str, Provenance]
    named_code: set[str]

    def section(self, kind: Any, inherited: dict[str, Any], given: dict[Any, Any], key: Key) -> dict[str, Any]:
        section, types = sections(kind)[0], types_of(kind)
        merged = dict(inherited)
        if types:
            current = inherited.get("type", next(iter(types)))
            name = self._type(types, given["type"], (*key, "type")) if "type" in given else current
            section = variant(types, name)
            merged = {k: v for k, v in inherited.items() if k in section.model_fields} | {"type": name}
            if "type" in given:
                self._note((*key, "type"), name, current)
        for name, value in given.items():
            if name not in section.model_fields:
                self._refuse_key(section, types, inherited, (*key, str(name)), value)
            elif name != "type":
                merged[name] = self._setting(section, merged, value, (*key, name))
        return merged

    def _setting(self, section: type[Section], siblings: dict[str, Any], value: Any, key: Key) -> Any:
        kind = kinds_in(section)[key[-1]]
        inherited = _inherited(section, siblings, key[-1])
        if key in self.layer.blanks and (sections(kind) or kind == Arguments):
            return inherited
        if types_of(kind) and isinstance(value, str):
            value = {"type": value}
        if value is True and Off in alternatives(kind):
            value = {}  # a part that is switched on keeps the settings that it inherits
        if sections(kind) and isinstance(value, dict):
            value = self.section(kind, inherited if isinstance(inherited, dict) else {}, value, key)
            if is_plain_section(kind):
                return value
        else:
            value = self._checked(kind, value, key)
            if isinstance(value, str) and (kind == EnvId or Code in alternatives(kind)):
                value = self._code(value)
            if isinstance(value, list) and all(isinstance(entry, dict) and "type" in entry for entry in value):
                value = [entry | {"type": self._code(entry["type"])} for entry in value]
            if kind == Arguments and value:  # an empty mapping clears what was inherited
                value = inherited | value
        self._note(key, value, inherited)
        return value

    def _code(self, reference: str) -> str:
        """Makes a file's path absolute, so that it is found again from any folder."""
        place, _, name = reference.rpartition(":")
        if place.endswith(".py"):
            reference = f"{os.path.abspath(self.layer.folder / os.path.expanduser(place))}:{name}"  # noqa: PTH100, PTH111
        if place and self.layer.from_user:
            self.named_code.add(reference)
        return reference

    def _checked(self, kind: Any, value: Any, key: Key) -> Any:
        if isinstance(value, str) and value.lower() in names(kind):
            return value.lower()
        try:
            return to_jsonable_python(_adapter(kind).validate_python(value))
        except ValidationError:
            wanted = "a section of settings" if is_plain_section(kind) else describe(kind)
            raise self._wrong_value(key, value, wanted, names(kind)) from None

    def _type(self, types: dict[str, type[Section]], value: Any, key: Key) -> str:
        if CUSTOM_TYPE in types and is_code(value):
            return self._code(self._checked(Code, value, key))
        if str(value).lower() not in types:
            raise self._wrong_value(key, value, f"one of {', '.join(types)}", list(types))
        return str(value).lower()

    def _wrong_value(self, key: Key, value: Any, wanted: str, known: list[str]) -> InputError:
        shown = "empty" if value is None else reprlib.repr(value)
        return self._error(key, f"must be {wanted}, not {shown}.{did_you_mean(str(value), known)}")

    def _refuse_key(
        self, section: type[Section], types: dict[str, type[Section]], inherited: dict[str, Any], key: Key, value: Any
    ) -> None:
        name = key[-1]
        if owners := [owner for owner, option in types.items() if name in option.model_fields]:
            if self.layer.from_user and value != _inherited(types[owners[0]], inherited, name):
                active = section.model_fields["type"].default
                raise self._error(key, f"has no effect with type {active}. Remove it, or choose {' or '.join(owners)}.")
            return
        if "." in name:
            raise self._error(key, "is written with a dot. In a file, nest each part under the one before.")
        dotted = ".".join(key)
        nearby = [".".join((*key[:-1], known)) for known in section.model_fields]
        elsewhere = [".".join(known) for known, _, _ in walk(Config) if known[-1] == name]
        similar = [known for known in nearby if did_you_mean(name, [known.rpartition(".")[2]])]
        guess = [sb3.SETTINGS[name]] if name in sb3.SETTINGS else elsewhere[:1] or similar
        hint = f" Did you mean {guess[0]}?" if len(guess) == 1 else did_you_mean(dotted, guess)
        raise self._error(key, f"is not a setting.{hint or ' Known here: ' + ', '.join(section.model_fields) + '.'}")

    def _note(self, key: Key, value: Any, inherited: Any) -> None:
        dotted, chosen = ".".join(key), value != inherited and self.layer.from_user
        self.provenance[dotted] = Provenance(
            self.layer.where(key), self.rank, chosen, inherited, dotted in self.provenance
        )

    def _error(self, key: Key, message: str) -> InputError:
        return InputError(f"{self.layer.where(key)}: {'.'.join(key)} {message}")


def _inherited(section: type[Section], values: dict[str, Any], name: str) -> Any:
    field = section.model_fields[name]
    if name in values:
        return values[name]
    if field.is_required() or is_plain_section(kinds_in(section)[name]):
        return {}  # a section's defaults fill in last, as they depend on the type that it ends up with
    return to_jsonable_python(field.default)
