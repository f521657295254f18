"""The table, the `latest` memory, Sarsa and REINFORCE, and the envs that come with them."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from helpers import last_agent, make_loop, run_loop, table

import dqnctl
from dqnctl import InputError

LOOP = ["#######", "#.....#", "#.###.#", "#.....#", "#######"]


def learn_from(preset, overrides, entries, rows):
    """Gives the maze's table after these (cell, reward that arrived, action, ending) rows, and the updates by row."""
    loop = make_loop(preset, f"learner.gamma=0.5 learner.optimizer.lr=0.5 {overrides}")
    weights, row, updates = loop.parts.weights.view(9, 4), np.zeros(1, loop.collector.envs.rows.dtype), []
    for cell, values in entries.items():
        weights[cell] = torch.tensor(values)
    for schedule in loop.parts.schedules.values():
        schedule.move_to(0)
    for age, (cell, reward, action, ending) in enumerate(rows):
        row[0] = (cell, [1, 1, 1, 0], reward, age, bool(ending), ending == "terminated", action)
        loop.parts.memory.append(row, np.array([0]))
        updates.append(loop.parts.memory.updates_due(0, 0))
        for _ in range(updates[-1]):
            loop.update()
    return weights, updates


@pytest.mark.parametrize(
    ("preset", "ending", "target"),
    [
        ("maze-q-learning", None, 1 + 0.5 * 6),  # the 8 is masked
        ("maze-q-learning", "terminated", 1),
        ("maze-sarsa", None, 1 + 0.5 * 4),
        ("maze-sarsa", "truncated", 1 + 0.5 * 4),
        ("maze-sarsa", "terminated", 1),
    ],
)
def test_one_temporal_difference_step(preset, ending, target):
    entries = {0: [0, 0, 2.0, 0], 3: [4.0, 6, 0, 8]}
    weights, updates = learn_from(preset, "", entries, [(0, 0, 2, None), (3, 1, 0, ending)])
    assert weights[0].tolist() == [0, 0, 2 + 0.5 * (target - 2), 0] and weights.sum() == weights[0, 2] + 18
    assert updates == [0, 1]


@pytest.mark.parametrize(("overrides", "weight"), [("", 0.5), ("learner.weigh_by_time=false", 1)])
def test_one_episode_of_reinforce(overrides, weight):
    rows = [(0, 0, 2, None), (3, 1, 1, None), (8, 4, 0, "terminated")]  # the returns are 3 and 4
    weights, updates = learn_from(
        "maze-reinforce", f"learner.baseline=false {overrides}", {3: [0, np.log(2), 0, 0]}, rows
    )
    assert updates == [0, 0, 2]
    assert weights[0].tolist() == pytest.approx(0.5 * 3 * np.array([-1 / 3, -1 / 3, 2 / 3, 0]))
    change = 0.5 * weight * 4 * np.array([-0.25, 0.5, -0.25, 0])
    assert weights[3].tolist() == pytest.approx(change + np.array([0, np.log(2), 0, 0]))


@pytest.mark.parametrize("learner", ["q_learning learner.n_step=3", "sarsa", "reinforce"])
def test_latest_hands_out_each_transition_once(learner):
    sizes = "run.eager=true env.streams=3 env.max_episode_steps=20 memory.capacity=150 learner.batch_size=4"
    loop, handed = make_loop("dqn-cartpole", f"memory=latest {sizes} learner.type={learner}"), []
    gather = loop.parts.memory.storage.gather
    loop.parts.memory.storage.gather = lambda *arguments: handed.append(gather(*arguments)) or handed[-1]
    run_loop(loop, 600)
    seen = [observation.numpy().tobytes() for batch in handed for observation in batch.observation[0]]
    waiting = {"q": sum(min(2, n) for n in loop.collector.envs.lengths), "s": 0, "r": sum(loop.collector.envs.lengths)}[
        learner[0]
    ]
    assert len(seen) == len(set(seen)) and loop.now - waiting - 4 < len(seen) <= loop.now


@pytest.mark.parametrize("preset", ["maze-q-learning", "maze-sarsa", "maze-reinforce"])
def test_each_maze_preset_finds_the_shortest_path(preset):
    for seed in range(3):
        assert dqnctl.train(preset, [f"run.seed={seed}"]).eval.lengths == [4]


def test_q_learnings_values_on_the_path_are_those_of_value_iteration():
    agent = dqnctl.load(dqnctl.train("maze-q-learning").run)
    maze, values = agent.make_env().unwrapped, np.zeros(9)
    for _ in range(50):
        reached = [[maze.after(cell, action) for action in np.flatnonzero(maze.open[cell])] for cell in range(8)]
        values[:8] = [max(1 if cell == 8 else 0.9 * values[cell] for cell in cells) for cells in reached]
    path = [0, 3, 4, 7]
    assert [agent.q_values(cell).max() for cell in path] == pytest.approx(values[path], abs=1e-3)


def test_reinforce_stops_when_its_policy_is_still_but_not_for_lack_of_reward():
    result = dqnctl.train("maze-reinforce")
    assert result.stopped_by == "convergence" and result.steps < 5000
    assert dqnctl.train("maze-reinforce", ["env.max_episode_steps=3", "run.steps=500"]).stopped_by == "steps"


def test_on_the_cliff_q_learning_finds_the_edge_and_sarsa_earns_more_while_exploring():
    settings = "env.id=CliffWalking-v1 policy.epsilon=0.1 learner.gamma=1 learner.optimizer.lr=0.5 run.steps=12000"
    q_learning, sarsa = (
        dqnctl.train(f"maze-{name}", [*settings.split(), "eval.every=null"]) for name in ("q-learning", "sarsa")
    )
    earned = [np.mean([row["return"] for row in table(result, "episodes")[-200:]]) for result in (q_learning, sarsa)]
    assert q_learning.eval.mean == -13 and earned[1] > earned[0] + 10


@pytest.mark.parametrize("learner", ["sarsa learner.target=none", "reinforce learner.baseline=true"])
def test_the_on_policy_learners_work_with_a_network(learner):
    settings = (
        f"env.id=Corridor-v0 network.torso=mlp network.hidden=[16] learner.optimizer.lr=0.01 learner.type={learner}"
    )
    agent = last_agent(dqnctl.train("maze-q-learning", [*settings.split(), "run.steps=1000", "eval.episodes=0"]))
    assert [agent.act(cell) for cell in range(3)] == [1, 1, 1]


def test_an_episode_too_long_for_reinforce_is_an_error():
    with pytest.raises(dqnctl.RunError, match=r"Raise memory\.capacity"):
        dqnctl.train("maze-reinforce", ["env.id=CliffWalking-v1", "memory.capacity=50"])


@pytest.mark.parametrize(
    ("preset", "override", "message"),
    [
        ("cartpole", "network.torso=table", "needs discrete observations"),
        ("maze-sarsa", "memory.type=uniform", "Set memory.type=latest"),
        ("maze-sarsa", "learner.double=true", "no effect with type sarsa"),
        ("maze-reinforce", "policy=greedy", "Set policy=softmax"),
        ("maze-q-learning", "network.hidden=[8]", "a table has no layers"),
        ("maze-q-learning", "learner.train_every=4", "as soon as it has a batch"),
        ("maze-q-learning", "env.kwargs.layout=['#####','#.#.#','#####']", "no way from"),
        ("maze-q-learning", "env.kwargs.layout=['####','#..#','####']", "odd"),
        ("bandit", "env.kwargs.odds=[2]", "probabilities from 0 to 1"),
        ("bandit", "policy.hash_bits=4", "counted exactly"),
    ],
)
def test_what_has_no_meaning_is_refused(preset, override, message):
    with pytest.raises(InputError, match=message):
        dqnctl.train(preset, [override])


@pytest.mark.parametrize("name", ["Bandit-v0", "Maze-v0", "CartPoleNoVelocity-v1"])
def test_our_envs_pass_gymnasiums_checks(name):
    check_env(gymnasium.make(f"dqnctl/{name}").unwrapped, skip_render_check=name.startswith("CartPole"))


def test_a_maze_of_another_layout_gives_its_walls_as_the_mask():
    maze = gymnasium.make("dqnctl/Maze-v0", layout="\n".join(LOOP), render_mode="rgb_array")
    assert maze.reset()[1]["action_mask"].tolist() == [0, 1, 1, 0]
    before = maze.render()
    assert [maze.step(action)[:3] for action in (1, 2, 1, 2)] == [(1, 0, False)] * 2 + [(2, 0, False), (5, 1, True)]
    assert (maze.render() != before).any()
