"""Envs as people write them."""

import os
from collections import deque
from contextlib import closing
from decimal import Decimal
from fractions import Fraction
from importlib.metadata import EntryPoint
from pathlib import Path

import gymnasium
import habits
import numpy as np
import pygame
import pytest
import torch
from gymnasium import spaces
from habits import Lamp
from helpers import Notes, same_state
from matplotlib.figure import Figure
from PIL import Image

import dqnctl
from dqnctl import InputError, RunError
from dqnctl.config import schema
from dqnctl.envs import make_factory, register_env, registry
from dqnctl.envs.randomness import reseed
from dqnctl.envs.rendering import as_frame
from dqnctl.envs.states import decode, encode
from dqnctl.training.evaluation import play


def renderings(factory, seed, actions):
    with closing(factory.rendered_env()) as env:
        env.reset({0: seed})
        yield env.rendering()
        for action in actions:
            env.step([action])
            yield env.rendering()


def factory_of(env, **settings):
    return make_factory(schema.Env(id=env if isinstance(env, str) else register_env(env), **settings))


def lamp_with(**members):
    return type("Variant", (Lamp,), members)


def played(factory, steps=1, count=1):
    envs = factory.vector_env(count)
    envs.reset({stream: stream for stream in range(count)})
    for _ in range(steps):
        envs.step(np.zeros(count, np.int64))
    return envs


SIGNATURES = ["OldGym", "NoOptions", "NoSuper", "NoRenderMode", "make_env"]
RANDOMNESS = ["PythonRandom", "NumpyRandom", "SamplesASpace", "ModuleGenerator", "UnseededAttribute", "SeedsWithNone"]


@pytest.mark.parametrize("name", SIGNATURES + RANDOMNESS)
def test_it_learns_resumes_exactly_and_replays_an_episode_played_beside_others(train, name):
    settings = "env.streams=3 eval.episodes=4 policy.epsilon=0.5 learner.gamma=0.3 learner.train_every=3"
    whole, half = (train(f"habits:{name}", f"{settings} run.steps={steps}") for steps in (300, 130))
    dqnctl.resume(half.run, ["run.steps=300"])
    assert same_state(whole.run, half.run) and whole.eval.returns == whole.eval.lengths

    agent = dqnctl.load(whole.run)
    factory = agent.factory(agent.config.env)
    episodes = play(agent, factory, 4, seed=0).episodes
    assert len({tuple(episode.actions) for episode in episodes}) > 1
    for episode in episodes:
        *steps, _ = renderings(factory, episode.seed, episode.actions)
        assert [step.frame[0, 0, 0] for step in steps] == [100 + 100 * action for action in episode.actions]


def test_the_old_gyms_time_limit_is_a_truncation():
    rows = played(factory_of(habits.OldGym), steps=6, count=8).rows
    assert rows["last"].all() and set(rows["terminal"]) == {True, False}
    assert (rows["terminal"] == (rows["input0"][:, 0] == 0)).all()


FORMS = [int, bool, np.float16, np.int8, np.bool_, Decimal, Fraction, np.array, torch.tensor]


@pytest.mark.parametrize("form", [*FORMS, lambda x: [x], lambda x: np.array([[x]]), lambda x: torch.tensor([x])])
def test_rewards_and_flags_in_any_numeric_form(form):
    def step(self, action):
        self.age += 1
        return self.show(), form(1), form(int(self.age == 4)), form(0), {}

    envs = played(factory_of(lamp_with(step=step), action_repeat=2), steps=2)
    assert envs.finished == [(2, 0, 4.0, 2, 0, {})] and envs.rows["terminal"][0]


@pytest.mark.parametrize(
    ("space", "good", "bad"),
    [
        (spaces.Box(0, 255, (4, 4), np.uint8), 3.0, 0.2),
        (spaces.Box(0, 255, (20, 20), np.uint8), 3.0, 0.2),
        (spaces.Box(0, 100, (2,), np.int8), 100, 300),
        (spaces.MultiBinary(2), True, np.nan),
        (spaces.Discrete(5), 2.0, 2.5),
    ],
)
def test_a_value_that_the_dtype_cannot_hold_is_an_error_at_once_or_later(space, good, bad):
    def env(bad_from):
        return lamp_with(observation_space=space, show=lambda x: np.full(space.shape, [good, bad][x.age >= bad_from]))

    with pytest.raises(InputError, match=f"dtype {space.dtype} cannot hold {bad}"):
        factory_of(env(0))
    envs = played(factory_of(env(2)))
    assert (envs.rows["input0"] == good).all()
    with pytest.raises(RunError, match=f"dtype {space.dtype} cannot hold {bad}"):
        envs.step([0])


def test_fractions_in_a_wide_box_of_whole_numbers_are_learned_as_given():
    factory = factory_of(lamp_with(observation_space=spaces.Box(0, 3, (1,), np.int64), show=lambda _: [0.25]))
    assert played(factory).rows["input0"] == 0.25 and factory.spaces.inputs[0].levels is None


IMAGE = np.zeros((6, 8, 3), np.uint8)
IMAGE[1:3, 2:7] = 255


@pytest.mark.parametrize(
    "drawn",
    [
        *(IMAGE, IMAGE / 255, IMAGE * 1.0, IMAGE / 127.5 - 1, IMAGE.astype(np.int64), IMAGE * np.uint16(257)),
        *(IMAGE[..., 0], IMAGE[..., :1], IMAGE[..., 0] > 0, np.dstack([IMAGE, IMAGE[..., 0]]), IMAGE.tolist()),
        *(IMAGE.transpose(2, 0, 1), [0 * IMAGE, IMAGE], torch.tensor(IMAGE / 255), Image.fromarray(IMAGE).convert("P")),
        pygame.surfarray.make_surface(IMAGE.swapaxes(0, 1)),
    ],
    ids=lambda drawn: type(drawn).__name__,
)
def test_every_layout_of_a_rendering_gives_the_same_frame(drawn):
    assert np.array_equal(frame := as_frame(drawn), IMAGE) and frame.dtype == np.uint8


def test_a_figure_is_a_frame_and_a_dim_image_stays_dim():
    assert (as_frame(Figure((2, 1), 10, facecolor="red")) == np.broadcast_to([255, 0, 0], (10, 20, 3))).all()
    assert (as_frame(np.full((5, 5, 3), 0.4)) == 102).all()


@pytest.mark.parametrize("drawn", [None, "text", [], np.zeros((9, 9, 7))])
def test_a_rendering_that_is_no_image_leaves_the_observation_to_show(drawn):
    steps = renderings(factory_of(lamp_with(render=lambda _: drawn)), 0, [0])
    assert [step.frame for step in steps] == [None, None]


def test_pygame_draws_offscreen_because_highway_env_draws_nothing_under_dummy(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    factory_of("CartPole-v1").check()
    assert os.environ["SDL_VIDEODRIVER"] == "offscreen"


def test_an_episode_that_cannot_be_replayed_is_drawn_as_it_is_played():
    with closing(factory_of(lamp_with(draw=lambda _: os.urandom(1)[0] % 2, length=40)).rendered_env()) as env:
        env.reset({0: 0})
        while not env.ended[0]:
            env.step([int(env.rendering().frame[0, 0, 0] == 200)])
        assert env.rendering().score == 40


PAIR = spaces.Tuple([spaces.Discrete(2, start=-1), spaces.MultiBinary(2)])


@pytest.mark.parametrize(
    ("space", "count"),
    [
        (PAIR, 8),
        (spaces.Dict(move=PAIR, rest=spaces.Dict({7: spaces.MultiDiscrete([[3], [1]])})), 24),
        (spaces.OneOf([spaces.Discrete(3), PAIR]), 11),
        (spaces.Box(1, 3, (2,), np.int32), 9),
    ],
)
def test_composed_actions_are_all_offered_and_train(train, space, count):
    def step(self, action):
        assert space.contains(action)
        return Lamp.step(self, 0)

    agent = dqnctl.load(train(register_env(lamp_with(action_space=space, step=step)), "run.steps=60").run)
    actions = [agent.spaces.action(index) for index in range(len(agent.spaces.actions))]
    assert len({*map(repr, actions)}) == len(agent.spaces.action_table()) == count and all(map(space.contains, actions))
    assert dqnctl.evaluate(agent, 1).lengths == [6]


def test_a_mask_may_be_nested_like_its_space():
    space = spaces.Dict(a=spaces.Discrete(2), b=spaces.Tuple([spaces.Discrete(3)]))
    env = lamp_with(action_space=space, action_masks=lambda _: {"b": ([0, 1, 1],), "a": np.int8([1, 0])})
    assert played(factory_of(env), 0).rows["mask"][0].tolist() == [0, 1, 1, 0, 0, 0]


def test_text_is_left_out_of_an_observation_and_that_is_said_once():
    space = spaces.Dict(lamp=spaces.Discrete(2), mission=spaces.Text(9))
    env = lamp_with(observation_space=space, show=lambda self: {"lamp": self.lamp, "mission": "go"})
    with pytest.warns(UserWarning, match=r"does not see observation\['mission'\] \(Text\)") as said:
        assert factory_of(env).feature_names() == ["lamp"] and played(factory_of(env)).steps == 1
    assert len(said) == 1
    with pytest.raises(InputError, match="Turn it into numbers"):
        factory_of(lamp_with(observation_space=spaces.Text(9)))


def register_plugin():
    gymnasium.register("Plugin/Lamp-v0", Lamp)


def test_an_env_registered_through_an_entry_point_or_a_call_is_found(train, monkeypatch):
    plugin = EntryPoint("Plugin", f"{__name__}:register_plugin", "gymnasium.envs")
    monkeypatch.setattr(registry, "entry_points", lambda group: [plugin] * (group == plugin.group))
    registry._load_plugins.cache_clear()
    assert played(factory_of("Plugin/Lamp-v0")).steps == 1
    Path("called.py").write_text(
        "import gymnasium\ndef register_envs(): gymnasium.register('Called-v0', 'habits:Lamp')"
    )
    assert train("called.py:Called-v0", "run.steps=60").steps == 60


def test_an_instance_is_one_copy_and_stays_open(train):
    env = lamp_with(close=lambda _: pytest.fail("closed"))()
    run = train(register_env(env), "eval.episodes=0").run
    assert dqnctl.evaluate(dqnctl.load(run), 1).lengths == [6] and env.age == 6
    with pytest.raises(InputError, match="one copy"):
        factory_of(env).vector_env(2)
    assert played(factory_of(env)).steps == 1 and register_env(env) != register_env(type(env)())


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("Saved", "env.wrappers=[NormalizeObservation] env.max_episode_steps=33"),
        ("SavedWithGlobals", "env.max_episode_steps=65"),
        ("SavedWithGlobals", "env.workers=2"),
    ],
)
def test_an_envs_own_state_is_loaded_and_nothing_is_replayed(train, env, settings):
    settings += " env.streams=2 policy.epsilon=0.5 eval.episodes=0"
    whole = train(f"habits:{env}", settings.replace("workers=2", "workers=0"))
    half = train(f"habits:{env}", f"{settings} run.steps=130")
    Lamp.steps_taken = 0
    dqnctl.resume(half.run, ["run.steps=200", "env.workers=0"])
    assert same_state(whole.run, half.run) and Lamp.steps_taken == 70


def test_a_wrapper_with_a_memory_and_no_state_dict_needs_a_replay():
    def saves_state(wrapper, **kwargs):
        return factory_of(habits.Saved, wrappers=[{"type": wrapper, "kwargs": kwargs}]).vector_env(1).saves_state

    assert saves_state("FlattenObservation") and not saves_state("DelayObservation", delay=2)


def test_a_state_comes_back_with_its_types():
    state = {3: (np.int8(2), None, 2**70), "b": [{1.5}, deque([b"x"], 4), np.eye(2, dtype=bool), torch.ones(1), "é\n"]}
    assert repr(decode(encode(state))) == repr(state)


@pytest.mark.parametrize(("settings", "replayed"), [("", 0), ("env.max_episode_steps=999", 200)])
def test_an_episode_that_may_have_no_end_is_not_replayed(train, monkeypatch, settings, replayed):
    monkeypatch.setattr("dqnctl.training.episodes.MAX_REPLAY_STEPS", 100)
    run, notes = train("habits:Endless", f"eval.episodes=0 {settings}").run, Notes()
    Lamp.steps_taken = 0
    dqnctl.resume(run, ["run.steps=210"], watcher=notes)
    assert Lamp.steps_taken == replayed + 10 and ("start a new episode" in notes.text) == (not replayed)


def test_the_numbers_of_the_last_info_are_kept():
    def step(self, action):
        return *Lamp.step(self, action)[:4], {"age": np.int8([self.age]), "won": True, "name": "7", "map": np.eye(2)}

    envs = played(factory_of(lamp_with(step=step)), steps=5, count=2)
    assert envs.info(1) == {"age": 5, "won": 1}
    envs.step([0, 0])
    assert [episode._replace(step=0).info for episode in envs.finished] == [{"age": 6, "won": 1}] * 2


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"step": lambda self, _: (self.show(), 0, False)}, r"must return \(observation, reward, terminated"),
        ({"step": lambda self, _: (self.show(), [1, 2], False, False, {})}, r"gave \[1, 2\] as `reward`"),
        ({"step": lambda *_: ([1, 2], 0, False, False, {})}, "does not fit observation_space"),
        ({"step": habits.Exits.step}, r"called sys.exit\(0\)"),
        ({"reset": lambda self: habits.Exits.step(self, 0)}, r"called sys.exit\(0\)"),
        ({"render": lambda _: 1 / 0}, r"ZeroDivisionError: division by zero. Fix `<lambda>` at .*as_written.py:\d+\.$"),
        ({"state_dict": lambda _: {"x": Path()}, "load_state_dict": print}, "only arrays and plain values"),
    ],
)
def test_a_check_finds_what_would_fail_and_says_so_in_one_line(members, message):
    with pytest.raises(InputError, match=message) as error:
        factory_of(lamp_with(**members)).check()
    assert "\n" not in str(error.value)


def test_features_and_actions_have_the_envs_names():
    cartpole = factory_of(lambda: gymnasium.make("CartPole-v1"))
    assert cartpole.feature_names()[2] == "pole angle" and cartpole.action_names() == ["left", "right"]
    named = factory_of(lamp_with(feature_names=["lit"], metadata={"action_names": {0: "off", 1: "on"}}))
    assert (named.feature_names(), named.action_names()) == (["lit"], ["off", "on"])
    space = spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Box(0, 1, (2,)))
    nested = lamp_with(observation_space=space, show=lambda _: space.sample(), feature_names={"b": ["x", "y"]})
    assert factory_of(nested).feature_names() == ["a[0]", "a[1]", "x", "y"]
    assert factory_of(lamp_with(feature_names=["too", "many"])).feature_names() == ["obs[0]"]


@pytest.mark.parametrize("kind", [np.random.MT19937, np.random.PCG64])
def test_a_random_state_is_seeded_whatever_it_draws_from(kind):
    first, second = np.random.RandomState(kind()), np.random.RandomState(kind())
    for generator in (first, second):
        reseed(generator, 7)
    assert first.rand() == second.rand()
