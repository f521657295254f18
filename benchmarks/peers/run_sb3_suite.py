"""Trains SB3's PPO with VecNormalize, or its DQN, on one task of the suite for a given time, and plays its episodes.

It reads the arguments of `main` as JSON, and prints JSON. Both agents have their default settings, flattened
observations and one thread. Their clock starts only after the imports, and DQN's exploration follows it.
PPO may finish an update that it has begun.

Under an action mask, PPO is sb3-contrib's MaskablePPO. SB3's DQN knows no masks. In training, an illegal action of its
becomes a random legal one, which is then never worth more than the best; when scored, it takes its best legal action.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tasks.catalog import TASKS
from tasks.task import legal_actions
from tasks.units import UNITS, OtherUnits

PPO_ENVS = 4  # as in the example of SB3's manual
SCORING_ENVS = 32


class Flat(gymnasium.Wrapper):
    """Flat float observations, and only legal actions."""

    def __init__(self, env):
        super().__init__(env)
        size = gymnasium.spaces.flatdim(env.observation_space)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,))

    def reset(self, *, seed=None, options=None):
        observation, info = self.env.reset(seed=seed, options=options)
        return self.see(observation, info), info

    def step(self, action):
        if self.mask is not None and not self.mask[action]:
            action = np.random.choice(np.flatnonzero(self.mask))
        observation, reward, terminated, truncated, info = self.env.step(int(action))
        return self.see(observation, info), reward, terminated, truncated, info

    def see(self, observation, info):
        self.mask = legal_actions(self.env, info)
        return gymnasium.spaces.flatten(self.env.observation_space, observation).astype(np.float32)

    def action_masks(self):
        return np.ones(self.action_space.n, bool) if self.mask is None else self.mask


class Deadline(BaseCallback):
    def __init__(self, seconds):
        super().__init__()
        self.seconds, self.started = seconds, time.perf_counter()

    def _on_step(self):
        left = 1 - (time.perf_counter() - self.started) / self.seconds
        # SB3's schedules run over a budget of steps, so keep that at what the time will allow.
        self.model._total_timesteps = self.model.num_timesteps / (1 - left)
        return left > 0


def make_env(task, units):
    return Flat(OtherUnits(task.make(), **units) if units else task.make())


def make_model(peer, make, seed):
    if peer == "sb3-dqn":
        return DQN("MlpPolicy", make(), seed=seed, device="cpu")
    probe = make()
    probe.reset(seed=0)
    kind = PPO if probe.mask is None else MaskablePPO
    return kind("MlpPolicy", VecNormalize(DummyVecEnv([make] * PPO_ENVS)), seed=seed, device="cpu")


def best_actions(model, observations, masks):
    if isinstance(model, DQN):
        with torch.no_grad():
            return np.where(masks, model.q_net(torch.from_numpy(observations)).numpy(), -np.inf).argmax(1)
    masking = {"action_masks": masks} if isinstance(model, MaskablePPO) else {}
    return model.predict(model.env.normalize_obs(observations), deterministic=True, **masking)[0]


def play_together(model, envs, seeds):
    seen = {index: envs[index].reset(seed=seed)[0] for index, seed in enumerate(seeds)}
    returns = [0.0] * len(seeds)
    while playing := list(seen):
        masks = np.stack([envs[index].action_masks() for index in playing])
        for index, action in zip(playing, best_actions(model, np.stack(list(seen.values())), masks), strict=True):
            seen[index], reward, terminated, truncated, _ = envs[index].step(action)
            returns[index] += float(reward)
            if terminated or truncated:
                del seen[index]
    return returns


def main(peer, task, seed, units, seconds, episode_seeds):
    torch.set_num_threads(1)
    task, units = TASKS[task], UNITS.get(units, {})
    model = make_model(peer, partial(make_env, task, units), seed)
    deadline, used = Deadline(seconds), time.process_time()
    model.learn(sys.maxsize, deadline)
    times = {"seconds": time.perf_counter() - deadline.started, "cpu_seconds": time.process_time() - used}
    envs = [make_env(task, units | {"rewards": 1.0}) for _ in episode_seeds[:SCORING_ENVS]]
    batches = [episode_seeds[first : first + len(envs)] for first in range(0, len(episode_seeds), len(envs))]
    returns = [value for seeds in batches for value in play_together(model, envs, seeds)]
    times = {name: round(value, 2) for name, value in times.items()}
    print(json.dumps({"returns": returns, "steps": model.num_timesteps, **times}))


if __name__ == "__main__":
    main(**json.load(sys.stdin))
