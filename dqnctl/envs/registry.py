"""Finds the env that an id names."""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points
from itertools import count
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from dqnctl.core import user_code
from dqnctl.envs.adapter import Adapter
from dqnctl.errors import InputError, did_you_mean

NAMESPACE = "python"  # of the envs that `register_env` is given
PLUGIN_GROUPS = ("gymnasium.envs", "gymnasium.envs.__root__")
REGISTERING_FUNCTION = re.compile(r"register\w*_env(ironment)?s?")


def find_spec(env_id: str) -> EnvSpec:
    """From a registered id, or from a module or file and then a class or function in it or an id that it registers."""
    place, _, name = env_id.rpartition(":")
    if not place:
        if spec := _registered(name):
            return spec
        if name.startswith(f"{NAMESPACE}/"):
            raise InputError(
                f"{name} was an object in another Python process. Name its code, as in env.id=my_env.py:Name, or pass "
                "it again, as in dqnctl.load(run, env=...)."
            )
        advice = " An env of another package is named with its module, as in package:Name-v0."
        raise InputError(f"No env is registered as {name}.{did_you_mean(name, gymnasium.registry)}{advice}")
    module = user_code.import_place(env_id)
    member = vars(module).get(name)
    if _is_env_class(member):
        return EnvSpec(name, member)
    if member is None or name in gymnasium.registry:
        return _registered_by(module, place, name)
    if isinstance(member, type) and any(base.__module__ == "gym.core" for base in member.__mro__):
        raise InputError(f"{name} is written for the old gym package. Change its import to `import gymnasium as gym`.")
    if isinstance(member, type) or not callable(member) or place.partition(".")[0] in sys.stdlib_module_names:
        raise InputError(f"{name} in {place} must be a subclass of gymnasium.Env, or a function that makes one.")
    return EnvSpec(name, user_code.import_function(env_id))


def register_env(env: Callable[..., gymnasium.Env[Any, Any]] | gymnasium.Env[Any, Any]) -> str:
    """Gives an id, valid in this process, for an env class, a function that makes an env, or an env.

    An env is one copy: it can be in one stream at a time, and is never closed.
    """
    code: Any = type(env.unwrapped) if isinstance(env, gymnasium.Env) else env
    if not callable(code):
        raise InputError(f"An env must be a gymnasium.Env, or a function that makes one, not a {type(env).__name__}.")
    name = re.sub(r"\W", "", getattr(code, "__name__", type(code).__name__))
    with suppress(OSError, TypeError):  # so that runs of different code have different ids
        name += "-" + hashlib.sha256(inspect.getsource(code).encode()).hexdigest()[:8]
    for env_id in (f"{NAMESPACE}/{name}-v{version}" for version in count()):
        if env_id not in gymnasium.registry:
            maker: Any = Lender(env) if isinstance(env, gymnasium.Env) else env
            gymnasium.registry[env_id] = EnvSpec(env_id, maker)
        maker = gymnasium.registry[env_id].entry_point
        if (maker.env if isinstance(maker, Lender) else maker) is env:
            break
    return env_id


class Lender:
    """Makes no new env, but hands out the same one, to one user at a time."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self.env, self.in_use = env, False

    def __call__(self) -> gymnasium.Env[Any, Any]:
        if self.in_use:
            raise InputError(
                "An env instance is one copy, and these settings need more. Pass a function that makes the env, or "
                "set env.streams=1 and eval.episodes=0."
            )
        self.in_use = True
        return Borrowed(self)

    def __deepcopy__(self, _: object) -> "Lender":
        return self  # Gymnasium copies an env's spec, and with it this


class Borrowed(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, lender: Lender) -> None:
        super().__init__(Adapter(lender.env))
        self._lender = lender

    def close(self) -> None:
        self._lender.in_use = False


def _registered(name: str) -> EnvSpec | None:
    if name not in gymnasium.registry:
        _load_plugins()
    return gymnasium.registry.get(name)


@cache
def _load_plugins() -> None:
    """Gymnasium no longer loads the entry point through which packages such as MinAtar register their envs."""
    for entry_point in (x for group in PLUGIN_GROUPS for x in entry_points(group=group)):
        with suppress(Exception):  # a broken package must not hide the others
            if callable(register := entry_point.load()):
                register()


@cache  # another of the user's files may register the same id later
def _registered_by(module: ModuleType, place: str, name: str) -> EnvSpec:
    members = vars(module)
    if name not in gymnasium.registry:
        for key in filter(REGISTERING_FUNCTION.fullmatch, list(members)):
            if inspect.isfunction(members[key]) and not inspect.signature(members[key]).parameters:
                members[key]()
    if spec := _registered(name):
        return spec
    hint = did_you_mean(name, [*gymnasium.registry, *(key for key, member in members.items() if callable(member))])
    raise InputError(f"{place} has no env {name}.{hint}")


def _is_env_class(member: object) -> bool:
    return isinstance(member, type) and issubclass(member, gymnasium.Env)
