"""Stable-Baselines3's arguments for DQN and QR-DQN, with its defaults, and the settings that they come to."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

SETTINGS = {
    "n_timesteps": "run.steps",
    "total_timesteps": "run.steps",
    "n_envs": "env.streams",
    "env_kwargs": "env.kwargs",
    "env_wrapper": "env.wrappers",
    "frame_stack": "env.frame_stack",
    "learning_rate": "learner.optimizer.lr",
    "buffer_size": "memory.capacity",
    "learning_starts": "memory.warmup",
    "batch_size": "learner.batch_size",
    "gamma": "learner.gamma",
    "tau": "learner.target.tau",
    "train_freq": "learner.train_every",
    "gradient_steps": "learner.updates",
    "n_steps": "learner.n_step",
    "target_update_interval": "learner.target.every",
    "exploration_initial_eps": "policy.epsilon.start",
    "exploration_final_eps": "policy.epsilon.end",
    "exploration_fraction": "policy.epsilon.steps",
    "max_grad_norm": "learner.grad_clip",
    "policy_kwargs": "network.hidden",
    "net_arch": "network.hidden",
    "activation_fn": "network.activation",
    "n_quantiles": "network.head.quantiles",
    "optimizer_class": "learner.optimizer.type",
    "norm_obs": "network.normalize",
    "norm_reward": "learner.normalize_rewards",
    "eval_freq": "eval.every",
    "n_eval_episodes": "eval.episodes",
    "tensorboard_log": "run.tensorboard",
    "seed": "run.seed",
}
"""The setting that stands for each of SB3's and RL Zoo's names."""

ACTIVATIONS = {"ReLU": "relu", "LeakyReLU": "leaky_relu", "ELU": "elu", "GELU": "gelu", "SiLU": "silu", "Tanh": "tanh"}
QR_DQN = {"learning_rate": 5e-5, "exploration_fraction": 0.005, "exploration_final_eps": 0.01, "max_grad_norm": None}
"""Where the defaults of sb3-contrib's QR-DQN differ from DQN's."""


class Arguments(BaseModel):
    """Those that have no field here are kept in `model_extra`, and cannot be carried over."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class AtariWrapper(Arguments):
    noop_max: int = 30
    frame_skip: int = 4
    screen_size: int = 84
    terminal_on_life_loss: bool = True
    clip_reward: bool = True
    action_repeat_probability: float = 0.0

    def settings(self) -> dict[str, Any]:
        sticky = self.action_repeat_probability  # at 0, the game's id decides
        return {
            "env.action_repeat": self.frame_skip,
            "env.reward_clip": self.clip_reward,
            "env.image": {"size": [self.screen_size] * 2, "gray": True},
            "env.atari.noop_max": self.noop_max,
            "env.atari.fire_reset": True,
            "env.atari.life_loss_terminal": self.terminal_on_life_loss,
        } | ({"env.atari.sticky": sticky} if sticky else {})


class Normalize(Arguments):
    norm_obs: bool = True
    norm_reward: bool = True


class Adam(Arguments):
    eps: float = 1e-8
    betas: tuple[float, float] = (0.9, 0.999)


class Extractor(Arguments):
    features_dim: int = 512


class PolicyKwargs(Arguments):
    net_arch: list[int] | None = None
    activation_fn: str = "ReLU"
    n_quantiles: int = 200
    features_extractor_kwargs: Extractor = Extractor()
    optimizer_class: str | None = None
    optimizer_kwargs: Adam = Adam()


class Dqn(BaseModel):
    """An entry of RL Zoo's, without its wrappers. The defaults are those of SB3 2.9."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    n_timesteps: Annotated[float, Field(ge=1)]
    policy: Literal["MlpPolicy", "CnnPolicy", "MultiInputPolicy"] = "MlpPolicy"
    n_envs: PositiveInt = 1
    env_kwargs: dict[str, Any] = {}
    frame_stack: int = 1
    normalize: Normalize = Normalize(norm_obs=False, norm_reward=False)
    learning_rate: float | Annotated[str, Field(pattern=r"^lin_(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")] = 1e-4
    buffer_size: int = 1_000_000
    learning_starts: int = 100
    batch_size: PositiveInt = 32
    tau: Annotated[float, Field(gt=0, le=1)] = 1.0
    gamma: float = 0.99
    train_freq: PositiveInt | tuple[PositiveInt, Literal["step"]] = 4
    gradient_steps: PositiveInt | Literal[-1] = 1
    n_steps: int = 1
    target_update_interval: PositiveInt = 10_000
    exploration_fraction: float = 0.1
    exploration_initial_eps: float = 1.0
    exploration_final_eps: float = 0.05
    max_grad_norm: float | None = 10
    policy_kwargs: PolicyKwargs = PolicyKwargs()
    seed: int = 0

    def settings(self, has_quantiles: bool) -> dict[str, Any]:
        """By dotted key. It states all that our own defaults would otherwise decide."""
        policy, rate = self.policy_kwargs, self.learning_rate
        adam, convolves = policy.optimizer_kwargs, self.policy == "CnnPolicy"
        features = [policy.features_extractor_kwargs.features_dim] if convolves else []
        hidden = ([] if convolves else [64, 64]) if policy.net_arch is None else policy.net_arch
        return {
            "env.streams": self.n_envs,
            "env.kwargs": self.env_kwargs,
            "env.frame_stack": self.frame_stack,
            "env.action_repeat": 1,
            "env.action_mask": False,
            "env.reward_clip": False,
            "env.image": {"size": None, "gray": False},
            "network.torso": {"MlpPolicy": "mlp", "CnnPolicy": "nature", "MultiInputPolicy": "auto"}[self.policy],
            "network.flatten": not convolves,
            "network.hidden": features + hidden,
            "network.activation": ACTIVATIONS.get(policy.activation_fn.rpartition(".")[2], "relu"),
            "network.normalize": self.normalize.norm_obs,
            "network.layer_norm": False,
            "network.dueling": "none",
            "network.head": {"type": "quantile", "quantiles": policy.n_quantiles} if has_quantiles else "scalar",
            "memory.capacity": self.buffer_size,
            "memory.warmup": self.learning_starts,
            "policy.epsilon.start": self.exploration_initial_eps,
            "policy.epsilon.end": self.exploration_final_eps,
            "policy.epsilon.steps": f"{100 * self.exploration_fraction:.8f}".rstrip("0").rstrip(".") + "%",
            "policy.max_repeat": 1,
            "learner.gamma": self.gamma,
            "learner.batch_size": self.batch_size,
            "learner.n_step": self.n_steps,
            "learner.double": False,
            "learner.loss": "huber",
            "learner.normalize_rewards": self.normalize.norm_reward,
            "learner.grad_clip": self.max_grad_norm,
            "learner.train_every": self._train_every,
            "learner.updates": self._updates,
            "learner.target": self._target(),
            "learner.optimizer.lr": (
                {"start": float(rate.removeprefix("lin_")), "end": 0.0, "steps": "100%"}
                if isinstance(rate, str)
                else rate
            ),
            "learner.optimizer.eps": 0.01 / self.batch_size
            if has_quantiles and not policy.optimizer_class
            else adam.eps,
            "learner.optimizer.beta1": adam.betas[0],
            "learner.optimizer.beta2": adam.betas[1],
            "run.steps": int(self.n_timesteps),
            "run.seed": self.seed,
            "eval.every": 25_000,
            "eval.episodes": 5,
            "eval.epsilon": 0.0,
        }

    def departures(self) -> list[str]:
        """A phrase for each thing that the settings leave out, or do in another way."""
        policy = self.policy_kwargs
        parts = (policy, policy.optimizer_kwargs, policy.features_extractor_kwargs, self.normalize)
        phrases = [f"{name} is left out" for part in parts for name in part.model_extra or {}]
        if policy.activation_fn.rpartition(".")[2] not in ACTIVATIONS:
            phrases.append(f"activation_fn is ReLU, not {policy.activation_fn}")
        if (policy.optimizer_class or "Adam").rpartition(".")[2] != "Adam":
            phrases.append(f"optimizer_class is Adam, not {policy.optimizer_class}")
        if self.normalize.norm_obs or self.normalize.norm_reward:
            phrases.append("normalize uses dqnctl's own statistics, not VecNormalize's")
        if self.tau < 1 and (self._updates > 1 or self._target_every != self._train_every):
            phrases.append("tau moves the target a little after each update, at the same rate overall")
        return phrases

    @property
    def _train_every(self) -> int:
        """SB3 counts the calls that step all envs at once."""
        return self.n_envs * (self.train_freq if isinstance(self.train_freq, int) else self.train_freq[0])

    @property
    def _updates(self) -> int:
        return self._train_every if self.gradient_steps < 0 else self.gradient_steps

    @property
    def _target_every(self) -> int:
        """This one is given in steps, and SB3 rounds it down to whole calls."""
        return self.n_envs * max(self.target_update_interval // self.n_envs, 1)

    def _target(self) -> dict[str, Any]:
        if self.tau == 1:
            return {"type": "hard", "every": self._target_every}
        moves_per_update = self._train_every / self._updates / self._target_every
        return {"type": "soft", "tau": float(f"{1 - (1 - self.tau) ** moves_per_update:.6g}")}
