"""Atari games, on ale-py's native vector env."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cache
from typing import Any

import gymnasium
import numpy as np
from ale_py import ALEInterface, LoggerMode, roms
from ale_py.vector_env import AtariVectorEnv as NativeEnv

from dqnctl.config import schema
from dqnctl.config.unused import EnvTraits
from dqnctl.core.machine import usable_cores
from dqnctl.core.spaces import Input, Spaces
from dqnctl.envs.factory import EnvFactory
from dqnctl.envs.spaces import crop_of
from dqnctl.envs.vector import Frame, ResetState, VectorEnv

FRAMES_PER_SECOND = 60
SCREEN = schema.Image(size=None, gray=False)
INT32_MAX = 2**31 - 1
UNSEEDED = -1
MISSED_FIRE = 1e-6  # the probability that sticky actions drop FIRE in every frame that it is held for


class AtariEnvFactory(EnvFactory):
    traits = EnvTraits(atari=True, image=True)

    def __init__(self, config: schema.Env, registration: dict[str, Any]) -> None:
        self._config, self._registration = config, registration
        with closing(self.vector_env(1)) as streams:
            self.spaces, self._action_names = streams.spaces, streams.action_names

    @property
    def seen_part(self) -> tuple[slice, slice]:
        top, bottom, left, right = crop_of(self._config.image or SCREEN, *_screen_of(self._config, self._registration))
        return slice(top, bottom), slice(left, right)

    def vector_env(self, count: int) -> "AtariVectorEnv":
        return AtariVectorEnv(self._config, self._registration, count)

    def rendered_env(self) -> VectorEnv:
        return RenderedGame(self._variant(), self._registration, self._screen())

    def single(self) -> gymnasium.Env[Any, Any]:
        return AtariGame(AtariVectorEnv(self._variant(reward_clip=False), self._registration, 1))

    def steps_per_second(self) -> float:
        return FRAMES_PER_SECOND / self._config.action_repeat

    def _screen(self) -> "AtariVectorEnv":
        return AtariVectorEnv(self._variant(image=SCREEN), self._registration, 1)

    def _variant(self, **changes: Any) -> schema.Env:
        atari = self._config.atari.model_copy(update={"life_loss_terminal": False, "reseed_every": INT32_MAX})
        return self._config.model_copy(update={"atari": atari, **changes})


def _screen_of(config: schema.Env, registration: dict[str, Any]) -> tuple[int, int]:
    height, width = screen_size(registration["game"])
    return config.atari.screen_height or height, width


@cache
def screen_size(game: str) -> tuple[int, int]:
    """Height and width. Most games have 210 x 160, and a few are higher."""
    ALEInterface.setLoggerMode(LoggerMode.Error)
    emulator = ALEInterface()
    emulator.loadROM(str(roms.get_rom_path(game)))
    height, width = emulator.getScreenDims()
    return height, width


class AtariVectorEnv(VectorEnv):
    def __init__(self, config: schema.Env, registration: dict[str, Any], count: int) -> None:
        reseed_every = config.atari.reseed_every
        image = config.image or SCREEN
        # Without a crop, the screen's size makes no difference, and finding it takes as long as making an env.
        screen_height, screen_width = image.size if image.size and not image.crop else _screen_of(config, registration)
        top, bottom, left, right = crop_of(image, screen_height, screen_width)
        height, width = image.size or (bottom - top, right - left)
        # The native env cannot crop, so it resizes the whole screen such that the part to keep has the size wanted.
        native_height, rows = _span(screen_height, top, bottom, height)
        native_width, columns = _span(screen_width, left, right, width)
        self._kept = (slice(None), rows, columns)
        steps = config.max_episode_steps
        frames = steps * config.action_repeat if steps else registration["max_num_frames_per_episode"]
        self._native = NativeEnv(
            registration["game"],
            count,
            num_threads=min(count, usable_cores()),
            max_num_frames_per_episode=min(frames, INT32_MAX),
            repeat_action_probability=config.atari.sticky,
            full_action_space=config.atari.full_action_space,
            img_height=native_height,
            img_width=native_width,
            grayscale=image.gray,
            stack_num=1,  # the actor and the memory stack frames, so that each is stored once
            frameskip=config.action_repeat,  # in place of the id's own frame skip, not on top of it
            maxpool=config.action_repeat > 1,
            noop_max=min(config.atari.noop_max, INT32_MAX),
            use_fire_reset=config.atari.fire_reset,
            episodic_life=False,  # it would restart the whole game at the first lost life
            reward_clipping=False,  # it would hide the true score
        )
        channels = 1 if image.gray else 3
        self._native_shape = (count, native_height, native_width, channels)
        self._life_loss_terminal = config.atari.life_loss_terminal
        self._lives = np.zeros(count, np.int32)
        screen = Input((), "image" if config.image else "values", (height, width, channels), "uint8")
        self.action_names = [action.name for action in self._native.ale.get_action_set()]
        actions = tuple(range(len(self.action_names)))
        # The native env tells nothing of its generator, so only a seeded reset gives a stream a new reset state.
        super().__init__(Spaces((screen,), actions, masked=False), count, config.reward_clip, reseed_every)
        self._frames, self._terminal = self.rows[self.spaces.input_fields[0]], self.rows["terminal"]
        self._fire_steps = _fire_steps(config) if "FIRE" in self.action_names else 0

    def frame(self, stream: int) -> Frame:
        return self._frames[stream].copy()

    def close(self) -> None:
        vars(self._native).pop("ale", None)  # its `close` leaves the emulators and their threads alive

    def _reset(self, reset_states: Mapping[int, ResetState]) -> None:
        streams = sorted(reset_states)
        frames, info = self._native.reset(
            seed=np.array([reset_states[stream] for stream in streams]),
            options={"reset_mask": np.isin(np.arange(len(self.rows)), streams)},
        )
        self._lives = info["lives"]
        self._frames[streams] = frames.reshape(self._native_shape)[self._kept][streams]
        self._rewards[streams] = self._terminal[streams] = self.ended[streams] = 0

    def _send(self, actions: Any, active: Sequence[int]) -> None:
        actions = np.array(actions, np.int32)
        if np.count_nonzero(actions.view(np.uint32) >= len(self.action_names)):  # the native env would hang
            raise ValueError(f"Actions must be from 0 to {len(self.action_names) - 1}, not {actions}.")
        if self._fire_steps:
            actions[self._lengths < self._fire_steps] = self.action_names.index("FIRE")
        self._native.send(actions)

    def _receive(self, active: Sequence[int]) -> None:
        frames, rewards, terminated, truncated, info = self._native.recv()
        self._frames[:] = frames.reshape(self._native_shape)[self._kept]
        self._rewards[:] = self._points[:] = rewards
        self._terminal[:] = terminated
        if self._life_loss_terminal:
            self._terminal |= (info["lives"] < self._lives) & ~self.ended
        np.logical_or(terminated, truncated, self.ended)
        self._lives = info["lives"]


class RenderedGame(AtariVectorEnv):
    """The native env cannot render, but a twin that observes the whole screen plays the same episode."""

    def __init__(self, config: schema.Env, registration: dict[str, Any], screen: AtariVectorEnv) -> None:
        super().__init__(config, registration, 1)
        self._screen = screen

    def close(self) -> None:
        super().close()
        self._screen.close()

    def _reset(self, reset_states: Mapping[int, ResetState]) -> None:
        super()._reset(reset_states)
        self._screen.reset(reset_states)

    def _send(self, actions: Any, active: Sequence[int]) -> None:
        super()._send(actions, active)
        self._screen.step(actions)

    def _render(self) -> Frame:
        return self._screen.frame(0)


def _fire_steps(config: schema.Env) -> int:
    """For how many steps FIRE is held. The native env presses it for one frame, which sticky actions may drop."""
    sticky = min(config.atari.sticky, 0.9)
    if not (config.atari.fire_reset and sticky):
        return 0
    return math.ceil(math.log(MISSED_FIRE, sticky) / config.action_repeat)


def _span(whole: int, start: int, end: int, size: int) -> tuple[int, slice]:
    scale = size / (end - start)
    first = min(round(start * scale), round(whole * scale) - size)
    return round(whole * scale), slice(first, first + size)


class AtariGame(gymnasium.Env[Frame, Any]):
    """One stream as a plain Gymnasium env."""

    def __init__(self, streams: AtariVectorEnv) -> None:
        self._streams = streams
        self.observation_space = gymnasium.spaces.Box(0, 255, streams.spaces.inputs[0].shape, np.uint8)
        self.action_space = gymnasium.spaces.Discrete(len(streams.spaces.actions))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Frame, dict[str, Any]]:
        super().reset(seed=seed)
        self._streams.reset({0: UNSEEDED if seed is None else seed & INT32_MAX})
        return self._streams.frame(0), {}

    def step(self, action: Any) -> tuple[Frame, float, bool, bool, dict[str, Any]]:
        self._streams.step([int(action)])
        self._streams.finished.clear()
        reward, terminal, last = self._streams.rows[["reward", "terminal", "last"]][0].item()
        return self._streams.frame(0), reward, terminal, last and not terminal, {}

    def close(self) -> None:
        self._streams.close()
