from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import cli, table
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_groups import write_run

import dqnctl
from dqnctl.experiments import statistics
from dqnctl.loggers.records import find_records, grouped
from dqnctl.viz.curves import draw


def charts(*runs, by_time=False):
    return {axes.get_title("left"): axes for axes in draw(grouped(find_records(runs)), by_time).axes}


def test_a_run_leaves_its_curves_which_show_its_tables(train):
    result = train("CartPole-v1", "eval.every=50 run.log_every=50")
    assert Image.open(result.run / "curves.png").width > 1000
    drawn = charts(result.run)
    assert list(drawn) == ["Training return", "Evaluation return", "Loss", "Mean Q-value", "Epsilon"]
    assert drawn["Evaluation return"].lines[0].get_xydata().tolist() == [
        [row["step"], row["mean"]] for row in table(result, "evals")
    ]
    assert charts(result.run, by_time=True)["Loss"].lines[0].get_xdata()[-1] == table(result, "metrics")[-1]["seconds"]


def test_seeds_share_a_band_names_stay_text_and_the_bandit_gets_its_regret():
    settings = ["env.kwargs.odds=[0.25,0.75]", "run.steps=60", "eval.episodes=0"]
    results = [dqnctl.train("bandit", [*settings, f"run.seed={seed}"], f"all/$a$ [red] <b>-{seed}") for seed in (0, 1)]
    dqnctl.train("bandit", [*settings, "policy=kl_ucb"], "all/_other")
    drawn = charts("all")
    regrets = [0.5 * sum(row["arm"] == 0 for row in table(result, "episodes")) for result in results]
    assert len(drawn["Expected regret"].lines) == 2 and len(drawn["Share of pulls on the best arm"].collections) == 1
    assert drawn["Expected regret"].lines[0].get_ydata()[-1] == np.mean(regrets)

    cli("plot", "all", "--out", "plot.svg")
    assert {"$a$ [red] <b> (mean and range of 2)", "_other"} <= {*ElementTree.parse("plot.svg").getroot().itertext()}
    assert "exists" in cli("plot", "all", "--out", "plot.svg", status=2).stderr
    dqnctl.plot("all", "plot.pdf")
    assert Path("plot.pdf").read_bytes().startswith(b"%PDF")


def test_a_run_in_progress_is_plotted_up_to_its_last_whole_row(train):
    run = train("CartPole-v1").run
    (run / "episodes.csv").write_text("step,stream,return,length,seconds\n9,0,9.0,9,0.1\n30,0,2")
    (run / "evals.csv").write_text("step,mean,std,seconds\n")
    (run / "metrics.csv").write_text("step,upd")
    assert {name: axes.lines[0].get_xydata().tolist() for name, axes in charts(run).items()} == {
        "Training return": [[9, 9]]
    }
    with pytest.raises(dqnctl.InputError, match="no run in"):
        dqnctl.plot("nowhere", "plot.png")


def test_tensorboard_gets_the_metrics_and_the_evaluations(train):
    result = train("CartPole-v1", "run.tensorboard=true run.log_every=100 eval.every=100")
    dqnctl.resume(result.run, ["run.steps=300"])
    events = EventAccumulator(str(result.run / "tensorboard")).Reload()
    for tag, name, column in [("train/loss", "metrics", "loss"), ("eval/mean", "evals", "mean")]:
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(
            [row[column] for row in table(result, name)]
        )


def test_a_custom_metric_gets_a_chart_and_a_run_goes_on_under_another_heading(train):
    run = train("CartPole-v1", "run.log_every=100").run
    text = (run / "metrics.csv").read_text()
    (run / "metrics.csv").write_text(text.replace("q_mean", '"kl, in nats"'))
    rows = table(dqnctl.resume(run, ["run.steps=300"]), "metrics")
    assert [(row["q_mean"] is None, row["kl, in nats"] is None) for row in rows] == [(1, 0), (1, 0), (0, 1)]
    drawn = charts(run)
    assert list(drawn)[-2:] == ["Epsilon", "kl, in nats"] and len(drawn["kl, in nats"].lines[0].get_xdata()) == 2


@pytest.fixture
def figure(monkeypatch):
    """Gives the figure that `plot` would have written."""
    saved = []
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda self, path, **_: (saved.append(self), path.touch()))

    def figure(runs, **options):
        dqnctl.plot(runs, "plot.png", overwrite=True, **options)
        return saved[-1]

    return figure


def legend(figure):
    return [text.get_text() for text in figure.legends[0].texts]


def test_panels_labels_and_an_interval_as_the_band(figure):
    for seed in range(7):
        name, gamma = ("five", 0.9) if seed < 5 else ("two", 0.8)
        write_run(f"runs/{name}/seed-{seed}", [], f"run.seed={seed} learner.gamma={gamma}")
        rows = f"1000,0,\n2000,{int(seed % 5 == 0)},4\n"
        Path(f"runs/{name}/seed-{seed}/evals.csv").write_text(f"step,mean,info.cost\n{rows}")
    drawn = figure("runs", panels=["eval.info.cost", "eval"], labels=["$A$", "B"], band="interval")
    cost, returns = drawn.axes
    assert (cost.get_title("left"), cost.lines[0].get_xydata().tolist()) == ("Evaluation cost", [[2000, 4]])
    # Of five redraws, three or more are the 1 with a probability of 5.8%, and four or more with 0.7%.
    assert [band.get_paths()[0].vertices[:, 1].max() for band in returns.collections] == pytest.approx([0.6, 1])
    assert legend(drawn) == ["$A$", "B (mean and range of 2)"]
    assert not figure("runs", panels=["eval"], band="none").axes[0].collections
    with pytest.raises(dqnctl.InputError, match=r"They have eval, eval\.info\.cost"):
        figure("runs", panels=["loss"])
    with pytest.raises(dqnctl.InputError, match="in this order: five; two"):
        figure("runs", labels=["A"])


def test_a_profile_puts_envs_on_one_scale_and_weighs_them_alike(figure):
    finals = {"a/CartPole-v1": [500], "a/Acrobot-v1": [-100, -300], "b/CartPole-v1": [100], "b/Acrobot-v1": [-500]}
    for name, means in finals.items():
        for seed, mean in enumerate(means):
            write_run(f"{name}/seed-{seed}", [0, 0, mean], f"run.seed={seed} env.id={name[2:]}")
    drawn = figure(["a", "b"], profile=True, band="none")
    first, second = (line.get_xydata().tolist() for line in drawn.axes[0].lines)
    assert first[1:] == [[0, 1], [0.5, 0.75], [1, 0]] and [y for _, y in second] == [1, 0, 0, 0]
    assert legend(drawn) == ["a", "b"]
    low, high = statistics.profile_interval({"x": [0, 0, 0, 0, 1], "y": [1, 1]}, np.array([0.5]))
    assert [*low, *high] == pytest.approx([0.5, 0.8])
    with pytest.raises(dqnctl.InputError, match="no finished run on Acrobot-v1"):
        figure(["a", "b/CartPole-v1"], profile=True)
    write_run("a/other", [0, 0, 1], "learner.gamma=0.5")
    with pytest.raises(dqnctl.InputError, match="more than one experiment on CartPole-v1"):
        figure(["a", "b"], profile=True)
