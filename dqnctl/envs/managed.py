"""One plain env as a stream: its resets, its randomness and its state."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from dqnctl.core.seeds import derive_seed
from dqnctl.core.spaces import Spaces
from dqnctl.envs.adapter import Adapter
from dqnctl.envs.masks import mask_reader
from dqnctl.envs.normalizers import Normalizers, layers
from dqnctl.envs.randomness import PrivateRandomness, set_state, state_of, third_party_layers
from dqnctl.envs.registry import Borrowed
from dqnctl.envs.vector import ResetState
from dqnctl.envs.wrappers import ActionRepeat, RawRewards

Outcome = tuple[Any, Any, Any, Any, dict[str, Any]]
"""What Gymnasium's `step` returns."""

WATCHED_STEPS = 256  # after so many without a draw from elsewhere, an env is taken to draw only from `np_random`

NEED_NO_STATE_DICT = (  # wrappers that keep no state that matters, or one that is saved here
    *(Adapter, Borrowed, ActionRepeat, RawRewards),
    *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics),
    *(wrappers.NormalizeObservation, wrappers.NormalizeReward),
)
TRANSFORMS = (gymnasium.ObservationWrapper, gymnasium.ActionWrapper, gymnasium.RewardWrapper)


def saves_state(env: gymnasium.Env[Any, Any]) -> bool:
    """Whether the env and each of its wrappers can be put back without a replay."""
    return _has_state_dict(env.unwrapped) and all(
        _has_state_dict(x) or isinstance(x, NEED_NO_STATE_DICT) or _only_transforms(x) for x in layers(env)
    )


class ManagedEnv:
    """A seeded episode begins with private randomness. If the env draws from that, each later one is seeded too."""

    step: Callable[[Any], Outcome]  # the env's own, where nothing has to be added to it

    def __init__(self, env: gymnasium.Env[Any, Any], spaces: Spaces, on_reset: Callable[[ResetState], None]) -> None:
        self.env, self.normalizers, self._on_reset = env, Normalizers(env), on_reset
        self.read_mask = mask_reader(env, len(spaces.actions))
        self.raw_rewards = next((layer for layer in layers(env) if isinstance(layer, RawRewards)), None)
        self._private = PrivateRandomness(env) if third_party_layers(env) else None
        self._seed, self._draws_elsewhere, self._watched_steps = 0, False, 0
        self._seeded_state: Any = None

    def reset(self, reset_state: ResetState | None) -> Outcome:
        """A reset state that is no plain seed has a `seed` or a `generator`, and perhaps `statistics`."""
        if reset_state is None:
            reset_state = self._next_reset_state()
        elif isinstance(reset_state, int):
            reset_state = {"seed": reset_state}
        elif "generator" in reset_state:
            set_state(self.env.np_random, reset_state["generator"])
        if self.normalizers:
            self.normalizers.write(reset_state.get("statistics", []))
            reset_state = reset_state | {"statistics": self.normalizers.read()}
        self._on_reset(reset_state)
        observation, info = self._reset_env(reset_state)
        self._choose_step()
        return observation, 0.0, False, False, info

    def end(self) -> None:
        """The next step will begin another episode."""
        self.step = self._restart

    def state_dict(self) -> dict[str, Any]:
        draws_elsewhere = self._has_drawn_elsewhere()
        return {
            "layers": [layer.state_dict() for layer in self._stateful_layers()],
            "elapsed": [layer._elapsed_steps for layer in self._time_limits()],
            "generator": state_of(self.env.np_random),
            "statistics": self.normalizers.read(),
            "private": self._private and self._private.state_dict(),
            "watch": (self._seed, draws_elsewhere, 0 if draws_elsewhere else self._watched_steps),
            "ended": self.step == self._restart,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for layer, layer_state in zip(self._stateful_layers(), state["layers"], strict=True):
            layer.load_state_dict(layer_state)
        for limit, elapsed in zip(self._time_limits(), state["elapsed"], strict=False):
            limit._elapsed_steps = elapsed
        set_state(self.env.np_random, state["generator"])
        self.normalizers.write(state["statistics"])
        self._seed, self._draws_elsewhere, self._watched_steps = state["watch"]
        if self._private and state["private"]:
            self._private.load_state_dict(state["private"])
            self._seeded_state = _comparable(self._private.state_dict())
        else:
            self._private = None
        self._choose_step()
        if state["ended"]:
            self.end()

    def _restart(self, _: Any) -> Outcome:
        return self.reset(None)

    def _next_reset_state(self) -> dict[str, Any]:
        if self._has_drawn_elsewhere():
            return {"seed": derive_seed(self._seed, "next episode"), "draws_elsewhere": True}
        return {"generator": state_of(self.env.np_random)}

    def _reset_env(self, reset_state: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if (seed := reset_state.get("seed")) is None:
            self._private = None
        if not self._private:
            return self.env.reset(seed=seed)
        self._draws_elsewhere = reset_state.get("draws_elsewhere") or self._has_drawn_elsewhere()
        self._seed = seed = reset_state["seed"]
        self._private.seed(seed)
        if not self._draws_elsewhere:
            self._seeded_state = _comparable(self._private.state_dict())
        return self._private.call(self.env.reset, seed=seed)

    def _choose_step(self) -> None:
        if not self._private:
            self.step = self.env.step
        else:
            self.step = partial(self._private.call, self.env.step) if self._draws_elsewhere else self._watched_step

    def _watched_step(self, action: Any) -> Outcome:
        assert self._private
        outcome = self._private.call(self.env.step, action)
        self._watched_steps += 1
        if self._watched_steps >= WATCHED_STEPS:
            self._draws_elsewhere = self._has_drawn_elsewhere()
            self._private = self._private if self._draws_elsewhere else None
            self._choose_step()
        return outcome

    def _has_drawn_elsewhere(self) -> bool:
        if self._draws_elsewhere or not self._private or self._seeded_state is None:
            return self._draws_elsewhere
        return _comparable(self._private.state_dict()) != self._seeded_state

    def _stateful_layers(self) -> list[Any]:
        return [layer for layer in (self.env.unwrapped, *layers(self.env)) if _has_state_dict(layer)]

    def _time_limits(self) -> list[Any]:
        return [layer for layer in layers(self.env) if isinstance(layer, wrappers.TimeLimit)]


def _has_state_dict(layer: object) -> bool:
    return hasattr(layer, "state_dict") and hasattr(layer, "load_state_dict")


def _only_transforms(layer: gymnasium.Wrapper[Any, Any, Any, Any]) -> bool:
    """A wrapper that remembered anything of an episode would have to forget it in a `reset` of its own."""
    return any(isinstance(layer, kind) and type(layer).reset is kind.reset for kind in TRANSFORMS)


def _comparable(state: Any) -> Any:
    if isinstance(state, dict | list):
        return [*map(_comparable, state.values() if isinstance(state, dict) else state)]
    return state.tobytes() if isinstance(state, np.ndarray) else state
