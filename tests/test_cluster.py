import csv
import inspect
import json
import signal
import tempfile
from pathlib import Path
from statistics import fmean

import gymnasium
import psutil
import pytest
import toys
from helpers import cli, same_state
from nodes import Cluster, can_isolate, wait_for

import dqnctl
from dqnctl.distributed.mirror import Receiver, Sender
from dqnctl.distributed.tasks import _on_assigned_gpu
from dqnctl.training.jobs import Job

QUICK = ["run.compile=false", "run.device=cpu", "run.threads=1"]


@pytest.fixture(scope="module")
def running_cluster(tmp_path_factory):
    if not can_isolate():
        pytest.skip("needs user and network namespaces, nsenter and ip")
    with tempfile.TemporaryDirectory() as home:
        cluster = Cluster(Path(home), tmp_path_factory.getbasetemp())
        yield cluster
        cluster.close()


@pytest.fixture
def cluster(running_cluster):
    if not running_cluster.nodes:
        running_cluster.add_node()
    return running_cluster


@pytest.fixture
def recollection():
    """An env in a file that imports another from beside it."""
    Path("base.py").write_text(
        f"import gymnasium\nimport numpy as np\nfrom gymnasium import spaces\n{inspect.getsource(toys.Recollection)}"
    )
    Path("mine.py").write_text("from base import Recollection\nclass Mine(Recollection): pass\n")
    return "env.id=mine.py:Mine"


def ended(process, status=0):
    out, said = process.communicate(timeout=400)
    assert process.returncode == status and "Traceback" not in said, said
    return json.loads(out or "null"), said


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines())) if Path(path).exists() else []


def reach(process, run, step):
    def logged():
        return [row for row in rows(f"{run}/metrics.csv") if int(row["step"]) >= step]

    wait_for(lambda: logged() or process.poll() is not None)
    assert process.poll() is None, process.stderr.read()
    return int(logged()[-1]["step"])


def press_ctrl_c(process):
    psutil.Process(process.pid).children()[0].send_signal(signal.SIGINT)


def test_seeds_come_back_as_if_trained_here_through_a_lost_worker_and_ctrl_c(cluster, recollection):
    settings = [
        "dqn-cartpole",
        recollection,
        "run.steps=20_000",
        "run.checkpoint_every=1000",
        "eval.every=null",
        *QUICK,
    ]
    first = cluster.dqnctl("train", *settings, "--seeds", "0-1", "--jobs", 1, "--out", "group")
    reach(first, "group/seed-0", 2000)
    cluster.nodes[0].processes("ray::_train")[0].kill()
    reach(first, "group/seed-0", reach(first, "group/seed-0", 2000) + 3000)
    press_ctrl_c(first)
    stopped, said = ended(first, 130)
    assert "goes on from its last checkpoint" in said and [x["stopped_by"] for x in stopped["runs"]] == ["SIGTERM"]
    assert dqnctl.info("group/seed-0")["step"] == stopped["runs"][0]["steps"]

    result, _ = ended(cluster.dqnctl("load", "group", "env.workers=1"))
    assert [(run["run"], run["stopped_by"]) for run in result["runs"]] == [(f"group/seed-{n}", "steps") for n in (0, 1)]
    assert same_state(dqnctl.train(settings[0], settings[1:], "here").run, "group/seed-0")
    assert {path.name for path in Path("group").iterdir()} == {"group.json", "state", "seed-0", "seed-1"}
    assert len([*Path("group/seed-0/state").glob("memory.*")]) == 1 and Path("group/seed-1/curves.png").exists()


def test_trials_are_pruned_on_the_cluster_even_under_uv_run(cluster):
    Path("search.yaml").write_text(
        """
        env: {id: dqnctl/Bandit-v0}
        run: {steps: 1200}
        memory: {warmup: 100}
        eval: {every: 300, episodes: 10}
        tune: {sampler: random, pruner: successive_halving, space: {learner.optimizer.lr: [0, 0.01]}}
        """
    )
    Path("run").write_text('"$@"; exit\n')
    as_uv_run = ["bash", "-c", 'exec -a uv bash run "$@"', "-"]  # Ray looks at the command lines of its ancestors
    result, _ = ended(
        cluster.dqnctl("tune", "search.yaml", *QUICK, "--trials", 8, "--out", "study", launcher=as_uv_run)
    )
    assert result["trials"] == 8 and result["pruned"] and result["best_settings"] == {"learner.optimizer.lr": 0.01}
    assert all(Path(f"study/trials/{number}/evals.csv").exists() for number in range(8))


class Lock(gymnasium.Env):
    """Five steps in a row must each name the coin that shows. Only the last pays, so values have to be passed back."""

    observation_space, action_space = gymnasium.spaces.MultiDiscrete([6, 2]), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.opened, self.coin = 0, self.np_random.integers(2)
        return [self.opened, self.coin], {}

    def step(self, action):
        is_right = action == self.coin
        self.opened, self.coin = self.opened + is_right, self.np_random.integers(2)
        return [self.opened, self.coin], float(self.opened == 5), self.opened == 5 or not is_right, False, {}


APEX = [
    *("dqn-cartpole", "env.id=lock.py:Lock", "policy=apex", "env.streams=16", "memory.type=proportional"),
    *("network.dueling=average", "learner.double=true", "learner.n_step=3", "learner.train_every=16"),
]
R2D2 = [
    *("r2d2-small", "env.id=mine.py:Mine", "memory.sequence.length=12", "memory.sequence.overlap=4"),
    *("env.kwargs.delay=10", "learner.batch_size=16", "learner.train_every=32", "learner.target.every=320"),
    *("learner.optimizer.lr.start=5e-3", "env.scale_observations=false"),
]


def play_on(process, steps=2000):
    """The episodes of both actors from so many steps on, which is more than their chunks under way can hold."""
    start = reach(process, "run", 1) + steps

    def later():
        reach(process, "run", start)
        episodes = [row for row in rows("run/episodes.csv")[:-1] if int(row["step"]) > start]
        return episodes if len({int(row["stream"]) for row in episodes}) == 16 else None

    return wait_for(later, pause=0.5)


@pytest.mark.parametrize("settings", [APEX, R2D2], ids=["apex", "r2d2"])
def test_remote_actors_teach_the_learner_through_an_actors_death_and_a_nodes_loss(cluster, recollection, settings):
    """Such a run does not repeat, so it goes on until it has learned, and not for a fixed number of steps."""
    Path("lock.py").write_text(f"import gymnasium\n{inspect.getsource(Lock)}")
    endless = ["run.steps=1e7", "run.log_every=200", "eval.every=2000", "eval.episodes=30"]
    training = cluster.dqnctl("train", *settings, *endless, *QUICK, "--jobs", 2, "--out", "run")
    play_on(training, 0)
    cluster.nodes[0].processes("ray::RemoteActor")[0].kill()
    play_on(training)
    cluster.lose_nodes()
    cluster.add_node()
    play_on(training)
    # The new actors score well above chance only if the learner's weights reach them.
    wait_for(lambda: fmean(float(row["return"]) for row in rows("run/episodes.csv")[-200:-1]) > 0.75, pause=0.5)
    wait_for(lambda: any(row["mean"] and float(row["mean"]) == 1 for row in rows("run/evals.csv")))
    press_ctrl_c(training)
    result, said = ended(training, 130)
    assert said.count("Another takes over its streams") >= 3
    agent = dqnctl.load("run", trust_code=True)
    memory, learner = agent.config.memory, agent.config.learner
    assert result["updates"] == (result["steps"] // learner.train_every - memory.warmup // learner.train_every)
    assert dqnctl.evaluate(agent, 50).mean == 1


def test_a_run_moves_between_the_cluster_and_this_machine(cluster):
    sizes = "env.streams=4 memory.capacity=2000 memory.warmup=100 learner.batch_size=2 learner.train_every=100"
    dqnctl.train("apex", [*sizes.split(), "run.steps=200", "eval.episodes=0", "run.log_every=200", *QUICK], "run")
    training = cluster.dqnctl("load", "run", "run.steps=1e7", "--jobs", 1)
    reach(training, "run", 600)
    press_ctrl_c(training)
    there, _ = ended(training, 130)
    here = dqnctl.resume("run", [f"run.steps={there['steps'] + 200}"])
    assert here.updates == here.steps // 100 - 1 == there["updates"] + 2


def test_mistakes_on_a_cluster_get_a_message(cluster):
    assert "Cannot join" in ended(cluster.dqnctl("train", "cartpole", RAY_AUTH_TOKEN="wrong"), 2)[1]
    assert "need a replay buffer" in ended(cluster.dqnctl("train", "maze-sarsa"), 2)[1]
    assert "no node" in ended(cluster.dqnctl("train", "cartpole", "run.threads=3", "--seeds", 0, "--out", "x"), 2)[1]
    Path("bad.py").write_text(
        "from gymnasium.envs.classic_control import CartPoleEnv\n"
        "class Bad(CartPoleEnv):\n    def step(self, action): return self.state, float('nan'), False, False, {}\n"
    )
    assert "reward of nan" in ended(cluster.dqnctl("train", "cartpole", "env.id=bad.py:Bad", "--out", "y"), 1)[1]
    assert not Path("runs").exists()


@pytest.mark.parametrize("address", ["local", "auto", "", "ray://head:10001", "head:99999"])
def test_only_a_named_head_is_joined(address):
    assert "HOST:PORT" in cli("train", "cartpole", "--seeds", "0-1", "--cluster", address, status=2).stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(("asked", "used"), [("cuda:1", "cuda"), ("cuda", "cuda"), ("auto", "auto"), ("cpu", "cpu")])
def test_a_task_uses_the_gpu_that_ray_gives_it(asked, used):
    job = Job(Path("run"), {"env": {"id": "CartPole-v1"}, "run": {"device": asked}})
    assert _on_assigned_gpu(job).settings().config.run.device == used


def test_a_mirror_opens_whichever_file_it_is_cut_off_at(train, monkeypatch):
    run = train("CartPole-v1").run
    sender, receiver = Sender(run), Receiver(Path("copy"))
    for file in sender.changes():
        receiver.add(*file)
    assert not Path("copy").exists()
    receiver.commit(sender.names())
    dqnctl.resume(run, ["run.steps=300"])
    for file in sender.changes():
        receiver.add(*file)
    steps = []
    monkeypatch.setattr("dqnctl.distributed.mirror.sync", lambda _: steps.append(dqnctl.info("copy")["step"]))
    receiver.commit(sender.names())
    assert steps == [200] * (len(steps) - 2) + [300, 300]
    assert same_state(run, "copy") and sorted(Sender(Path("copy")).names()) == sorted(sender.names())
