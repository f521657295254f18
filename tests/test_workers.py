import os
import signal
import subprocess
import sys
from contextlib import closing

import pytest
from habits import Lamp
from helpers import cli, same_state, table

import dqnctl
from dqnctl.config import schema
from dqnctl.envs import make_factory, register_env


@pytest.mark.parametrize("env", ["Taxi-v4", "Corridor-v0"])
def test_workers_give_the_run_of_one_process(train, env):
    alone, shared = (train(env, f"env.streams=3 env.workers={count} eval.episodes=3") for count in (0, 2))
    assert same_state(alone.run, shared.run) and alone.eval == shared.eval


def test_an_exception_in_a_worker_shows_its_traceback_and_the_run_can_be_loaded(train):
    with pytest.raises(dqnctl.RunError, match=r'(?s)toys\.py", line \d+, in step.*ZeroDivisionError: in the env'):
        train("Faulty-v0", "env.kwargs.fault=exception env.kwargs.at=150 env.workers=1")
    result = dqnctl.resume("run0", ["env.workers=0"])
    assert result.steps == 200 and table(result, "metrics")[-1]["updates"] == 150


def test_a_dead_worker_is_an_error(train):
    with pytest.raises(dqnctl.RunError, match="worker process died"):
        train("Faulty-v0", "env.kwargs.fault=death env.streams=2 env.workers=2")


def test_workers_leave_ctrl_c_to_the_parent():
    settings = ["env.workers=2", "run.steps=1e9", "run.compile=false", "eval.every=1500", "eval.episodes=1"]
    command = [sys.executable, "-m", "dqnctl", "train", "cartpole", *settings, "--out", "run"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        next(line for line in process.stderr if "Evaluation" in line)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert "new episode" not in cli("load", "run", f"run.steps={dqnctl.info('run')['step'] + 50}").stderr


def test_an_exit_in_a_worker_is_an_error(train):
    with pytest.raises(dqnctl.RunError, match=r"called sys.exit\(0\)"):
        train("habits:Exits", "env.workers=1")


class Chatty(Lamp):
    def step(self, action):
        print("printed")
        os.write(1, b"written")
        return *super().step(action)[:4], {"action": action}


def test_a_worker_prints_to_standard_error_and_reports_infos(capfd):
    with closing(make_factory(schema.Env(id=register_env(Chatty), workers=2)).vector_env(3)) as envs:
        envs.reset(dict.fromkeys(range(3), 0))
        for _ in range(6):
            envs.step([0, 0, 1])
        assert [episode.info["action"] for episode in envs.finished] == [0, 0, 1] and envs.info(2) == {"action": 1}
    out, err = capfd.readouterr()
    assert not out and "printed" in err and "written" in err
