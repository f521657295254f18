import itertools
import os

import pytest
import toys  # noqa: F401  (registers the envs)

import dqnctl


def pytest_configure():
    """Gives each of pytest-xdist's workers cores of its own. Torch's threads crawl when they share one."""
    if "PYTEST_XDIST_WORKER" in os.environ and hasattr(os, "sched_setaffinity"):
        index, count = int(os.environ["PYTEST_XDIST_WORKER"][2:]), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[index % len(cores) :: count])


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(autouse=True)
def no_curves(request, monkeypatch):
    """They take longer to draw than most runs here take to train."""
    if request.module.__name__ != "test_curves" and "with_curves" not in request.fixturenames:
        monkeypatch.setattr("dqnctl.api._with_curves", lambda result: result)


@pytest.fixture
def with_curves():
    """Has runs draw their curves, as they do for users."""


@pytest.fixture
def train(tmp_path):
    """Trains a small, quick agent on an env, with overrides separated by spaces."""
    preset = tmp_path / "toy.yaml"
    preset.write_text(
        """
        extends: dqn-cartpole
        env: {streams: 1}
        network: {hidden: [16]}
        memory: {capacity: 300, warmup: 50}
        learner: {gamma: 0.9, loss: mse, batch_size: 32, train_every: 1, target: {every: 20}, optimizer: {lr: 0.02}}
        run: {steps: 200, compile: false, device: cpu}
        eval: {every: 10000, episodes: 1, max_steps: 20}
        """
    )
    numbers = itertools.count()

    def train(env, overrides="", *spaced):
        return dqnctl.train(preset, [f"env.id={env}", *overrides.split(), *spaced], f"run{next(numbers)}")

    return train
