from contextlib import closing

import numpy as np
import pytest
from gymnasium import spaces

import dqnctl
from dqnctl import InputError
from dqnctl.envs.history import ActionHistory
from dqnctl.envs.spaces import actions_of
from dqnctl.planning.plan import plan_run


def factory(overrides, preset="cartpole"):
    return plan_run(preset, overrides.split()).factory


def atari(overrides="", count=1, seed=0):
    streams = factory(overrides, "dqn-paper").vector_env(count)
    streams.reset(dict.fromkeys(range(count), seed))
    return streams


def test_the_step_after_an_ending_begins_an_episode_and_is_not_counted():
    streams = factory("env.id=OneState-v0 env.kwargs.ends_after=2").vector_env(1)
    streams.reset({0: 0})
    seen = []
    for _ in range(4):
        streams.step([0])
        seen.append((*streams.rows[["episode_step", "reward", "last", "terminal"]][0].item(), streams.steps))
    assert seen == [(1, 1, False, False, 1), (2, 1, True, True, 2), (0, 0, False, False, 2), (1, 1, False, False, 3)]
    assert streams.finished == [(2, 0, 2.0, 2, 0, {})]


def test_action_repeat_sums_rewards_and_stops_at_an_ending():
    env = factory("env.id=OneState-v0 env.kwargs.ends_after=5 env.action_repeat=3").single()
    env.reset()
    assert [env.step(0)[1:3] for _ in range(2)] == [(3, False), (2, True)]


@pytest.mark.parametrize("options", ["", "env.image.gray=false", "env.image.size=null"])
def test_image_axes_do_not_matter(options):
    first, last = (
        factory(f"env.id=Cue-v0 env.kwargs.form=channels_{side} {options}").single().reset(seed=0)[0]
        for side in ("first", "last")
    )
    assert first.any() and np.array_equal(first, last)
    assert first.shape == {"": (84, 84, 1), "env.image.gray=false": (84, 84, 3)}.get(options, (40, 50, 1))


@pytest.mark.parametrize("game", ["ALE/Pong-v5", "PongNoFrameskip-v4"])
def test_frames_are_skipped_once(game):
    streams = atari(f"env.id={game} env.atari.noop_max=0")
    for _ in range(9):
        streams.step([0])
    assert streams._native.step(np.zeros(1, np.int32))[-1]["episode_frame_number"] == [40]


def test_a_lost_life_is_terminal_but_the_game_goes_on():
    streams, rows = atari("env.id=ALE/Breakout-v5"), []
    while not streams.finished:
        streams.step([1])
        rows.append(streams.rows[["terminal", "last"]][0].item())
    assert [last for terminal, last in rows if terminal] == [False] * 4 + [True]


def test_atari_scores_are_not_clipped():
    streams, rewards = atari("env.id=ALE/MsPacman-v5"), []
    for _ in range(150):
        streams.step([3])
        rewards.append(streams.rows["reward"][0])
    assert max(rewards) == 1 and streams.scores[0] == 10 * sum(rewards)


def test_an_atari_time_limit_is_a_truncation():
    streams = atari("env.max_episode_steps=20 env.atari.noop_max=0")
    while not streams.finished:
        streams.step([0])
    assert streams.rows[["episode_step", "last", "terminal"]][0].item() == (20, True, False)


def test_an_action_out_of_range_is_refused_rather_than_hanging():
    with pytest.raises(ValueError, match="from 0 to 5"):
        atari().step([6])


def test_a_reseeded_atari_stream_plays_as_a_new_one_does_and_leaves_the_others_alone():
    sticky = "env.atari.sticky=0.25"
    pair, fresh, untouched = atari(sticky, count=2), atari(sticky, seed=7), atari(sticky)
    actions = np.random.default_rng(0).integers(6, size=120).tolist()
    for action in actions[:20]:
        pair.step([action, action])
        untouched.step([action])
    pair.reset({1: 7})
    for action in actions[20:]:
        for streams in (pair, fresh, untouched):
            streams.step([action] * len(streams.rows))
        assert np.array_equal(pair.frame(0), untouched.frame(0)) and np.array_equal(pair.frame(1), fresh.frame(0))


@pytest.mark.parametrize(
    ("space", "bins", "expected"),
    [
        (spaces.MultiDiscrete([2, 3], start=[0, 1]), None, [(0, 1), (0, 2), (0, 3), (1, 1), (1, 2), (1, 3)]),
        (spaces.MultiBinary(2), None, [(0, 0), (0, 1), (1, 0), (1, 1)]),
        (spaces.Box(-2, 2, (1,)), 5, [(-2,), (-1,), (0,), (1,), (2,)]),
        (spaces.Box(np.float32([0, 5]), np.float32([1, 7])), 2, [(0, 5), (0, 7), (1, 5), (1, 7)]),
    ],
)
def test_joint_actions(space, bins, expected):
    assert list(actions_of(space, bins)) == expected


@pytest.mark.parametrize(("space", "message"), [(spaces.Box(0, np.inf), "bounds"), (spaces.Box(0, 1, (9,)), "limit")])
def test_actions_that_cannot_be_listed_are_refused(space, message):
    with pytest.raises(InputError, match=message):
        actions_of(space, 3)


def test_binned_actions_are_in_the_envs_space_after_loading(train):
    agent = dqnctl.load(train("Pendulum-v1", "env.action_bins=3").run)
    env = agent.make_env()
    assert env.action_space.contains(agent.act(env.reset(seed=0)[0]))
    assert dqnctl.evaluate(agent, 1).mean < 0


def test_observations_are_scaled_from_their_bounds():
    env = factory("env.id=MountainCar-v0 env.scale_observations=true").single()
    observation, _ = env.reset(options={"low": 0.15, "high": 0.15})  # the track runs from -1.2 to 0.6
    assert observation.tolist() == pytest.approx([0.5, 0])


def test_fire_launches_the_ball_under_sticky_actions():
    streams = factory("env.id=ALE/Breakout-v5 env.atari.sticky=0.6 env.atari.fire_reset=true", "dqn-paper").vector_env(
        4
    )
    for seeds in (range(4), range(4, 8)):
        streams.reset(dict(enumerate(seeds)))
        lost_a_life = np.zeros(4, bool)
        for _ in range(250):
            streams.step([0] * 4)
            lost_a_life |= streams.rows["terminal"]
        assert lost_a_life.all()


def test_idle_frames_do_not_count_towards_the_time_limit():
    streams = atari("env.max_episode_steps=20 env.atari.noop_max=300")
    while not streams.finished:
        streams.step([0])
    assert streams.finished[0].length == 20


def test_a_higher_screen_is_cropped_and_drawn_at_its_real_size():
    adventure = factory(
        "env.id=ALE/Adventure-v5 env.image.crop=[100,250,0,160] env.image.size=null env.image.gray=false"
    )
    with closing(adventure.rendered_env()) as env:
        env.reset({0: 0})
        env.step([0])
        frame, rows, _ = env.rendering()
    assert (
        frame.shape == (250, 160, 3) and frame.any() and np.array_equal(frame[adventure.seen_part], rows["input0"][0])
    )


def test_steps_are_numbered_in_turn_and_only_active_streams_move():
    streams = factory("env.id=OneState-v0 env.kwargs.ends_after=2").vector_env(3)
    streams.reset(dict.fromkeys(range(3), 0))
    for active in ([2, 0], None, None, [0]):
        streams.step(np.array([0, 1, 0]), active)
    assert streams.finished == [(3, 0, 2.0, 2, 0, {}), (5, 2, 2.0, 2, 0, {}), (6, 1, 0.0, 2, 1, {})]
    assert (streams.steps, streams.lengths, streams.scores) == (7, [1, 2, 0], [1, 0, 0])


def test_the_action_history_agrees_with_plain_lists():
    history, lists, generator = ActionHistory(3), [[], [], []], np.random.default_rng(0)
    for actions in generator.integers(9999, size=(3000, 3)).tolist():
        history.stage(actions)
        assert history.concatenated().tolist() == [action for taken in lists for action in taken]
        history.commit()
        lists = [[*taken, action] for taken, action in zip(lists, actions, strict=True)]
        if (stream := generator.integers(200)) < 3:
            history.clear(stream)
            lists[stream] = []
    assert history.lengths().tolist() == [*map(len, lists)]
