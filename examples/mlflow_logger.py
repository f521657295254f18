"""Logs to MLflow, in a local folder: pip install mlflow; dqnctl train examples/mlflow_logger.yaml

To look at it, run `mlflow ui --backend-store-uri sqlite:///mlruns/mlflow.db`.

Weights & Biases needs three other calls: `wandb.init(id=..., resume="allow", config=settings)` in `on_start`,
`wandb.log(metrics, step=step)` in `on_log`, and `wandb.finish()` in `on_end`. It sends the data to its servers,
unless `init` is given `mode="offline"`.
"""

from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric
from mlflow.utils.time import get_current_time_millis

from dqnctl.parts import Callback


class MlflowLogger(Callback):
    def __init__(self, store):
        super().__init__()
        Path(store).mkdir(parents=True, exist_ok=True)
        self.client = MlflowClient(f"sqlite:///{store}/mlflow.db")

    def on_start(self, folder, settings):
        note = folder / "mlflow-run.txt"  # so that `dqnctl load` goes on in the same MLflow run
        if not note.exists():
            note.write_text(self.client.create_run("0", run_name=folder.name).info.run_id)
            for key, value in settings.items():
                self.client.log_param(note.read_text(), key, value)
        self.run_id = note.read_text()

    def on_log(self, step, metrics):
        now = get_current_time_millis()
        self.client.log_batch(self.run_id, [Metric(name, value, now, step) for name, value in metrics.items()])

    def on_evaluation(self, step, evaluation):
        self.on_log(step, {"eval_mean": evaluation.mean})

    def on_end(self):
        self.client.set_terminated(self.run_id)
