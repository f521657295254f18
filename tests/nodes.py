"""A real Ray cluster in namespaces of its own, joined by a cable and with no route out.

A head asks cloud metadata addresses about its host unless its home has a `ray_bootstrap_config.yaml`, so it gets one.
"""

import os
import secrets
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import psutil

HEAD, ADDRESS = "10.77.0.1", "10.77.0.1:6379"
APART = ["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
AS_ROOT = ["unshare", "--user", "--map-root-user"]
RAY = str(Path(sys.executable).with_name("ray"))


def can_isolate():
    try:
        probe = [*AS_ROOT, *APART, "sh", "-c", "command -v nsenter && ip link add name one type veth peer name two"]
        return subprocess.run(probe, capture_output=True, env={"PATH": _path()}).returncode == 0
    except OSError:
        return False


def _path():
    return os.environ["PATH"] + ":/usr/sbin:/sbin"


def wait_for(condition, seconds=180, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return found


class Node:
    """Everything on it dies with its first process, which dies with the tests."""

    def __init__(self, launcher, environment):
        self.environment = environment
        self._holder = subprocess.Popen([*launcher, *APART, "cat"], stdin=subprocess.PIPE, env=environment)
        family = psutil.Process(self._holder.pid).children
        self.first = wait_for(lambda: next((x for x in family(recursive=True) if x.name() == "cat"), None))
        self.run("ip link set lo up")

    def entering(self, *more):
        return ["nsenter", f"--target={self.first.pid}", "--user", "--preserve-credentials", "--net", *more]

    def run(self, script, *namespaces):
        command = [*self.entering(*(namespaces or ("--mount", "--pid"))), "sh", "-ec", script]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=180)
        assert done.returncode == 0, done.stdout + done.stderr

    def processes(self, title):
        def has_title(process):
            try:
                return title in " ".join(process.cmdline())
            except psutil.Error:
                return False

        return list(filter(has_title, self.first.children(recursive=True)))

    def lose(self):
        self._holder.stdin.close()
        self._holder.wait()


class Cluster:
    """The head has no cores to offer, so all work goes to nodes that cannot see the folder `private`."""

    def __init__(self, home, private):
        (home / "ray_bootstrap_config.yaml").write_text("{}\n")
        self._private, self._numbers, self.nodes = private, count(2), []
        self._environment = {
            "PATH": _path(),
            "HOME": str(home),
            "PYTHONPATH": str(Path(__file__).parents[1]),  # so that the nodes run this checkout
            "RAY_TMPDIR": "/dev/shm",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_worker_niceness": "0",
            # A lost node is noticed in seconds.
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_timeout_ms": "2000",
            "RAY_health_check_failure_threshold": "3",
        }
        self.head = Node(AS_ROOT, self._environment)
        self.head.run(f"ip link add name hub type bridge; ip address add {HEAD}/24 dev hub; ip link set hub up")
        self._start(self.head, HEAD, "--head --port=6379 --include-dashboard=false --num-cpus=0")

    def add_node(self):
        number = next(self._numbers)
        node = Node([*self.head.entering(), "unshare"], self._environment)
        self.nodes.append(node)
        cable = f"ip link add name to{number} type veth peer name cable netns {node.first.pid}"
        self.head.run(f"{cable}; ip link set to{number} master hub up", "--net")
        node.run(f"ip address add 10.77.0.{number}/24 dev cable; ip link set cable up")
        node.run(f"mount -t tmpfs none {self._private}")
        self._start(node, f"10.77.0.{number}", f"--address={ADDRESS} --num-cpus=2")
        return node

    def dqnctl(self, *arguments, launcher=(), **environment):
        command = [*launcher, sys.executable, "-m", "dqnctl", *map(str, arguments), "--cluster", ADDRESS, "--json"]
        return subprocess.Popen(
            [*self.head.entering("--mount", "--pid"), "env", f"--chdir={Path.cwd()}", *command],
            env=self._environment | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def lose_nodes(self):
        while self.nodes:
            self.nodes.pop().lose()

    def close(self):
        self.lose_nodes()
        self.head.lose()

    def _start(self, node, ip, options):
        node.run("mount -t tmpfs none /dev/shm")
        common = f"--node-ip-address={ip} --object-store-memory=200000000 --memory=4000000000 --disable-usage-stats"
        node.run(
            f"TMPDIR=/dev/shm {RAY} start {options} {common} > /dev/shm/log 2>&1 || {{ cat /dev/shm/log; exit 1; }}"
        )
