"""The suite. Defaults are chosen on the tuned tasks; the untouched ones are run only to report."""

from tasks.borrowed.models import DoorKey, Table
from tasks.planning import Planner
from tasks.task import Task

SPLITS = TUNED, UNTOUCHED = "tuned", "untouched"
CATCH = "borrowed/behaviour_suite.py:Catch"
WHOLE_BOARD = ("minigrid.wrappers:FullyObsWrapper", "minigrid.wrappers:ImgObsWrapper")


def by_own_model(env):
    return Planner(env).action


def by_table(env):
    return Planner(Table(env)).action


def by_shortest_path(env):
    return Planner(DoorKey(env)).action


def by_following(env):
    return env.follow_ball


TASKS = {
    "inventory": Task("practical/inventory.py:Inventory", TUNED, 50, by_own_model),
    "battery": Task("practical/battery.py:Battery", TUNED, 300, by_own_model),
    "admission": Task("practical/admission.py:Admission", TUNED, 16, by_own_model),
    "scheduling": Task("practical/scheduling.py:Scheduling", TUNED, 500, by_own_model),
    "routing": Task("practical/routing.py:Routing", TUNED, 400, by_own_model),
    "maintenance": Task("practical/maintenance.py:Maintenance", UNTOUCHED, 32, by_own_model),
    "pricing": Task("practical/pricing.py:Pricing", UNTOUCHED, 1000, by_own_model),
    "picking": Task("practical/picking.py:Picking", TUNED, 500, by_own_model),
    "cartpole": Task("CartPole-v1", TUNED, 48, 500.0),  # the time limit
    # The best of any agent in RL Baselines3 Zoo's benchmark.md: DQN, PPO (on LunarLander-v2) and QR-DQN.
    "mountain-car": Task("MountainCar-v0", TUNED, 100, -100.849),
    "lunar-lander": Task("LunarLander-v3", TUNED, 64, 242.119),
    "acrobot": Task("Acrobot-v1", UNTOUCHED, 64, -69.135),
    "taxi": Task("Taxi-v4", TUNED, 300, by_table),
    "frozen-lake": Task("FrozenLake-v1", UNTOUCHED, 1000, by_table),
    "door-key": Task("minigrid:MiniGrid-DoorKey-5x5-v0", TUNED, 100, by_shortest_path, wrappers=WHOLE_BOARD),
    "catch": Task(CATCH, TUNED, 500, by_following),
    "catch-scale": Task(CATCH, UNTOUCHED, 500, by_following, {"scale": 0.001}),
    # A seed's noise is the same under every policy, so it cancels in the score.
    "catch-noise": Task(CATCH, UNTOUCHED, 500, by_following, {"noise": 1.0}),
    # A ceiling that traffic keeps out of reach, so scores err low: 30 steps with a reward of at most 1.
    "highway": Task("highway_env:highway-fast-v0", UNTOUCHED, 48, 30.0, slow=True),
}


def chosen(names):
    """The tasks that these names of tasks and splits stand for. A slow one has to be named itself."""
    splits = names or SPLITS
    return [name for name, task in TASKS.items() if name in names or (task.split in splits and not task.slow)]
