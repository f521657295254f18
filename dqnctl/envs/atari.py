"""Atari games, on ale-py's native vector env."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from typing import Any

import gymnasium
import numpy as np
from ale_py.vector_env import AtariVectorEnv as NativeEnv

from dqnctl.config import schema
from dqnctl.config.unused import EnvTraits
from dqnctl.core.machine import usable_cores
from dqnctl.core.spaces import Input, Spaces
from dqnctl.envs.spaces import crop_of
from dqnctl.envs.vector import EnvFactory, Frame, Rendering, ResetState, VectorEnv

FRAMES_PER_SECOND = 60
SCREEN = schema.Image(size=(210, 160), gray=False)
INT32_MAX = 2**31 - 1
UNSEEDED = -1


class AtariEnvFactory(EnvFactory):
    traits = EnvTraits(atari=True, image=True)

    def __init__(self, config: schema.Env, registration: dict[str, Any]) -> None:
        self._config, self._registration = config, registration
        with closing(self.vector_env(1)) as streams:
            self.spaces, self._action_names = streams.spaces, streams.action_names
        top, bottom, left, right = crop_of(config.image or SCREEN, 210, 160)
        self.seen_part = slice(top, bottom), slice(left, right)

    def vector_env(self, count: int) -> "AtariVectorEnv":
        return AtariVectorEnv(self._config, self._registration, count)

    def single(self) -> gymnasium.Env[Any, Any]:
        return AtariGame(self._variant(reward_clip=False))

    def video_frames(self, seed: int, actions: Sequence[int], observed: bool) -> Iterator[Rendering]:
        # The native env cannot render, but a twin that observes the whole screen plays the same episode.
        with (
            closing(self._variant(image=SCREEN)) as twin,
            closing(self._variant()) if observed else nullcontext() as own,
        ):
            replays = [streams.replay(seed, actions) for streams in (twin, own) if streams]
            for _ in zip(*replays, strict=True):
                yield Rendering(twin.frame(0), own.rows.copy() if own else twin.rows, twin.scores[0])

    def action_names(self) -> list[str]:
        return self._action_names

    def steps_per_second(self) -> float:
        return FRAMES_PER_SECOND / self._config.action_repeat

    def _variant(self, **changes: Any) -> "AtariVectorEnv":
        atari = self._config.atari.model_copy(update={"life_loss_terminal": False, "reseed_every": INT32_MAX})
        return AtariVectorEnv(self._config.model_copy(update={"atari": atari, **changes}), self._registration, 1)


class AtariVectorEnv(VectorEnv):
    def __init__(self, config: schema.Env, registration: dict[str, Any], count: int) -> None:
        reseed_every = config.atari.reseed_every
        image = config.image or SCREEN
        top, bottom, left, right = crop_of(image, 210, 160)
        height, width = image.size or (bottom - top, right - left)
        # The native env cannot crop, so it resizes the whole screen such that the part to keep has the size wanted.
        (native_height, rows), (native_width, columns) = _span(210, top, bottom, height), _span(160, left, right, width)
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
        self._lives = [0] * count
        screen = Input((), "image" if config.image else "values", (height, width, channels), "uint8")
        self.action_names = [action.name for action in self._native.ale.get_action_set()]
        actions = tuple(range(len(self.action_names)))
        # The native env tells nothing of its generator, so only a seeded reset gives a stream a new origin.
        super().__init__(Spaces((screen,), actions, masked=False), count, config.reward_clip, reseed_every)

    def frame(self, stream: int) -> Frame:
        return self.rows[self.spaces.input_fields[0]][stream].copy()

    def close(self) -> None:
        vars(self._native).pop("ale", None)  # its `close` leaves the emulators and their threads alive

    def _reset(self, reset_states: Mapping[int, ResetState]) -> None:
        streams = sorted(reset_states)
        frames, info = self._native.reset(
            seed=np.array([reset_states[stream] for stream in streams]),
            options={"reset_mask": np.isin(np.arange(len(self.rows)), streams)},
        )
        self._lives = info["lives"].tolist()
        for stream in streams:
            self._begin(stream, frames.reshape(self._native_shape)[self._kept][stream])

    def _send(self, actions: Sequence[int], active: Sequence[int]) -> None:
        if min(actions) < 0 or max(actions) >= len(self.spaces.actions):  # the native env would hang
            raise ValueError(f"Actions must be from 0 to {len(self.spaces.actions) - 1}, not {actions}.")
        self._native.send(np.array(actions, np.int32))

    def _receive(self, active: Sequence[int]) -> None:
        frames, *outcomes, info = self._native.recv()
        rewards, terminated, truncated, lives = (column.tolist() for column in (*outcomes, info["lives"]))
        frames = frames.reshape(self._native_shape)[self._kept]
        for stream in active:
            if self.ended[stream]:
                self._begin(stream, frames[stream])
                continue
            lost_life = self._life_loss_terminal and lives[stream] < self._lives[stream]
            last = terminated[stream] or truncated[stream]
            reward = float(rewards[stream])
            self._advance(stream, frames[stream], reward, reward, terminated[stream] or lost_life, last)
        self._lives = lives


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
