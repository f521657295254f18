"""Seeds what an env draws from besides its `np_random`, and keeps that apart from the other streams."""

import random
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, TypeVar

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from dqnctl.core.seeds import derive_seed, seed_globally
from dqnctl.envs.normalizers import layers

T = TypeVar("T")
Generator = np.random.Generator | np.random.RandomState | random.Random


def reseed(generator: Generator, seed: int) -> None:
    """In place, so that it holds under every name that the generator has."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif isinstance(generator, np.random.RandomState):  # whose own `seed` takes only the Mersenne Twister
        kind = getattr(np.random, state_of(generator)["bit_generator"])
        generator.set_state(state_of(np.random.RandomState(kind(seed))))
    else:
        generator.seed(seed)


def state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state(legacy=False)


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if hasattr(generator, "setstate") else generator.set_state)(state)


def third_party_layers(env: gymnasium.Env[Any, Any]) -> list[gymnasium.Env[Any, Any]]:
    """The env and wrappers that are neither Gymnasium's nor ours. Those two draw only from `np_random`."""
    return [x for x in (*layers(env), env.unwrapped) if not type(x).__module__.startswith(("gymnasium.", "dqnctl."))]


class PrivateRandomness:
    """One env's own `random`, `np.random`, spaces, and generators in its attributes, class or module.

    Those that all envs share are swapped in for each `call`.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self._env, self._layers = env, third_party_layers(env)
        classes = [kind for layer in self._layers for kind in type(layer).__mro__]
        holders = [*classes, *filter(None, (sys.modules.get(kind.__module__) for kind in classes))]
        self._shared: list[Any] = [random, *dict.fromkeys(x for holder in holders for x in _generators_in(holder, 0))]
        self._shared_states = [*map(state_of, self._shared)]
        self._numpy = np.random.MT19937(0)  # swapping it whole is far quicker than copying its state

    def seed(self, seed: int) -> None:
        def seed_all() -> None:
            seed_globally(derive_seed(seed, "global generators"))
            for index, generator in enumerate([*self._shared[1:], *self._attributes()]):
                reseed(generator, derive_seed(seed, "generator", index))

        self.call(seed_all)

    def call(self, function: Callable[..., T], *arguments: Any, **named: Any) -> T:
        outer_states, outer_numpy = self._swap(self._shared_states), get_bit_generator()
        set_bit_generator(self._numpy)
        try:
            return function(*arguments, **named)
        finally:
            set_bit_generator(outer_numpy)
            self._shared_states = self._swap(outer_states)

    def state_dict(self) -> dict[str, Any]:
        attributes = [state_of(x) for x in self._attributes() if not self._is_saved_with_resets(x)]
        return {"shared": self._shared_states, "numpy": self._numpy.state, "attributes": attributes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._shared_states, self._numpy.state = state["shared"], state["numpy"]
        attributes = [x for x in self._attributes() if not self._is_saved_with_resets(x)]
        for generator, generator_state in zip(attributes, state["attributes"], strict=False):
            set_state(generator, generator_state)

    def _is_saved_with_resets(self, generator: Generator) -> bool:
        return generator is self._env.np_random and isinstance(generator, np.random.Generator)

    def _attributes(self) -> list[Generator]:
        found = dict.fromkeys(x for layer in self._layers for x in _generators_in(layer, 1))
        return [generator for generator in found if generator not in self._shared]

    def _swap(self, states: list[Any]) -> list[Any]:
        before = [*map(state_of, self._shared)]
        for generator, state in zip(self._shared, states, strict=True):
            set_state(generator, state)
        return before


def _generators_in(holder: Any, depth: int) -> Iterator[Generator]:
    """Among its attributes, and among theirs down to this depth."""
    for value in list(getattr(holder, "__dict__", {}).values()):
        if isinstance(value, Generator) and not isinstance(value, random.SystemRandom):
            yield value
        elif isinstance(value, spaces.Space):
            yield from _generators_of(value)
        elif depth and not isinstance(value, type | ModuleType | gymnasium.Env):
            yield from _generators_in(value, depth - 1)


def _generators_of(space: spaces.Space[Any]) -> Iterator[Generator]:
    yield space.np_random
    inner = getattr(space, "spaces", ())
    for part in inner.values() if isinstance(inner, dict) else inner:
        yield from _generators_of(part)
