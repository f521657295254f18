"""Reads an RL Zoo file of DQN or QR-DQN entries. The Zoo evaluates some of its text as Python, and we only parse it."""

import ast
import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from dqnctl.config import sb3
from dqnctl.config.atari import registration
from dqnctl.config.fields import flat
from dqnctl.config.layer import Layer, nested
from dqnctl.config.schema import Config
from dqnctl.errors import InputError, did_you_mean

Model = TypeVar("Model", bound=BaseModel)

ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"
FOR_MANY_ENVS = ("atari", "default")
IN_PYTHON = ("policy_kwargs", "normalize")
WITHOUT_EFFECT = (
    "optimize_memory_usage",
    "monitor_kwargs",
    "stats_window_size",
    "tensorboard_log",
    "verbose",
    "device",
)
LEFT_OUT = ("callback", "vec_env_wrapper", "replay_buffer_class", "replay_buffer_kwargs")


def is_zoo_file(layer: Layer) -> bool:
    entries = [entry for name, entry in layer.values.items() if name not in Config.model_fields]
    return any(isinstance(entry, dict) and "n_timesteps" in entry for entry in entries)


def zoo_layer(file: Layer, later: list[Layer]) -> Layer:
    """The settings of the entry for the env that the later layers name."""
    given = {key: value for layer in later for key, value in flat(layer.values)}
    names = [str(name) for name, entry in file.values.items() if isinstance(entry, dict)]
    if "env.id" not in given and (len(names) > 1 or names[0] in FOR_MANY_ENVS):
        raise InputError(f"{file.name} is an RL Zoo file with entries for {', '.join(names)}. Name the env with --env.")
    env_id = str(given.get("env.id", names[0]))
    return _Entry(file, _entry_name(file.name, names, env_id)).layer(env_id, has_wrappers="env.wrappers" in given)


def _entry_name(file: str, names: list[str], env_id: str) -> str:
    other_versions = [name for name in names if _unversioned(name) == _unversioned(env_id)]
    for name in (env_id, *["atari"] * bool(registration(env_id)), *other_versions, "default"):
        if name in names:
            return name
    raise InputError(f"{file} has no entry for {env_id}, only for {', '.join(names)}.{did_you_mean(env_id, names)}")


def _unversioned(env_id: str) -> str:
    return re.sub(r"-v\d+$", "", env_id)


class _Entry:
    def __init__(self, file: Layer, name: str) -> None:
        self._file, self._name = file, name
        self._values = {key: value for key, value in file.values[name].items() if key not in WITHOUT_EFFECT}
        self._departures = [f"{key} is left out" for key in LEFT_OUT if self._values.get(key)]

    def layer(self, env_id: str, has_wrappers: bool) -> Layer:
        arguments = self._arguments()
        is_named_so = re.search(r"qr[-_]?dqn", Path(self._file.name).name.lower())
        has_quantiles = bool(is_named_so) or "n_quantiles" in str(arguments.get("policy_kwargs"))
        dqn = self._checked(sb3.Dqn, (sb3.QR_DQN if has_quantiles else {}) | arguments)
        settings = dqn.settings(has_quantiles) | self._wrappers(env_id, has_wrappers)
        if registration(env_id):  # the Zoo lets an Atari agent explore while it is evaluated
            settings["eval.epsilon"] = dqn.exploration_final_eps
        if self._name not in (env_id, *FOR_MANY_ENVS):
            self._departures.append(f"the entry was written for {self._name}, not for {env_id}")
        description = f"RL Zoo's {'QR-DQN' if has_quantiles else 'DQN'} entry for {self._name}"
        values = nested({"description": description, "env.id": env_id} | settings)
        layer = Layer(self._where(), values, from_user=False, folder=self._file.folder)
        given = [key for key in self._values if key in sb3.SETTINGS]
        layer.places = {tuple(sb3.SETTINGS[key].split(".")): f"{self._where(key)} ({key})" for key in given}
        if departures := self._departures + dqn.departures():
            layer.warning = f"{self._where()}: not everything carries over from SB3: {'; '.join(departures)}."
        return layer

    def _arguments(self) -> dict[str, Any]:
        arguments = {key: value for key, value in self._values.items() if key not in (*LEFT_OUT, "env_wrapper")}
        for key in IN_PYTHON:
            if isinstance(text := arguments.get(key), str):
                try:
                    arguments[key] = _literal(ast.parse(text.strip(), mode="eval").body)
                except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
                    raise self._error(
                        key, "is not plain data, and dqnctl runs no code from it. Write values."
                    ) from None
        if isinstance(switch := arguments.get("normalize"), bool):
            arguments["normalize"] = {"norm_obs": switch, "norm_reward": switch}
        if "episode" in str(arguments.get("train_freq")):
            raise self._error("train_freq", "counts episodes, which dqnctl cannot carry over. Give it in steps.")
        return {key: value for key, value in arguments.items() if value is not None or key == "max_grad_norm"}

    def _wrappers(self, env_id: str, has_wrappers: bool) -> dict[str, Any]:
        listed = self._values.get("env_wrapper") or []
        settings: dict[str, Any] = {"env.wrappers": []}
        for entry in listed if isinstance(listed, list) else [listed]:
            name, kwargs = next(iter(entry.items())) if isinstance(entry, dict) and len(entry) == 1 else (entry, {})
            module, _, wrapper = str(name).rpartition(".")
            if name == ATARI_WRAPPER:
                atari = self._checked(sb3.AtariWrapper, kwargs or {}, "env_wrapper")
                settings |= atari.settings()
                self._departures += [f"{key} is left out" for key in atari.model_extra or {}]
                if (registration(env_id) or {}).get("frameskip", 1) != 1:
                    self._departures.append(f"a step is {atari.frame_skip} frames, without {env_id}'s own frame skip")
            elif re.fullmatch(r"gym(nasium)?\.wrappers(\.\w+)+", str(name)):
                settings["env.wrappers"].append({"type": wrapper, "kwargs": kwargs or {}})
            elif not has_wrappers:  # the task would be another without it
                raise self._error(
                    "env_wrapper",
                    f"names {name}, and dqnctl imports no code from this file. List the wrappers yourself, as in "
                    f"'env.wrappers=[{module or 'file.py'}:{wrapper}]', or go without them with 'env.wrappers=[]'.",
                )
        return settings

    def _checked(self, model: type[Model], values: Any, *below: str) -> Model:
        try:
            return model.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = str([*below, *first["loc"]][0])
            if first["type"] == "extra_forbidden":
                hint = did_you_mean(key, model.model_fields)
                raise self._error(key, f"is not an argument of SB3's DQN or QR-DQN.{hint}") from None
            if first["type"] == "missing":
                raise self._error(key, "is missing.") from None
            raise self._error(key, f"cannot hold {first['input']!r:.80}. {first['msg']}.") from None

    def _where(self, *key: str) -> str:
        return self._file.where((self._name, *key))

    def _error(self, key: str, message: str) -> InputError:
        return InputError(f"{self._where(key)}: {key} {message}")


def _literal(node: ast.expr) -> Any:
    """Like `ast.literal_eval`, but it also takes `dict(a=1)`, and a name such as `nn.Tanh` as text."""
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(word.arg for word in keywords):
            return {word.arg: _literal(word.value) for word in keywords}
        case ast.Dict(keys=keys, values=values):
            return {ast.literal_eval(key or ""): _literal(value) for key, value in zip(keys, values, strict=True)}
        case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", name := ast.unparse(node)):
            return name
    return ast.literal_eval(node)
