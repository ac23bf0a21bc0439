"""Sending a run to Weights & Biases. Nothing here runs unless the user chose `logger=wandb`."""

from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from pytorch_lightning.loggers import WandbLogger

from octant_cnn.loggers.history import MetricsHistory
from octant_cnn.loggers.wandb_session import WandbSession
from octant_cnn.reporting.history import STEPS_FILE, History, read_history
from octant_cnn.reporting.pictures import CAPTIONS
from octant_cnn.reporting.record import Confusion, Metrics
from octant_cnn.reporting.samples import SAMPLES_FILE, Sample, load_samples

STEP_AXIS = "global_step"
STEP_KEYS = {
    name: f"step/{name}"
    for name in ("loss", "learning_rate", "gradient_norm", "samples_per_second")
}
_MAX_CLOUD_COUNT = 4
_CATEGORY_COLOR_COUNT = 14  # wandb's


class WandbHistoryLogger(WandbLogger):
    """Sends the rows of `history` that wandb lacks, so a resumed or replaced run is whole."""

    def __init__(self, session: WandbSession, directory: Path, history: MetricsHistory) -> None:
        super().__init__(experiment=session.run)
        self.session, self.directory, self.history = session, directory, history
        session.send(self._define_axes)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """`wandb.init` has sent the whole config."""

    def log_metrics(self, metrics: Any, step: int | None = None) -> None:
        self.session.send(lambda: self._log_history(self.history.rows, self.history.steps))

    def log_results(self, model_path: Path | None) -> None:
        """Send the directory's history, metrics, figures and samples, and any `model_path`."""
        self.session.send(lambda: self._log_results(model_path))

    def _define_axes(self) -> None:
        for curves in ("train/*", "val/*", "learning_rate"):
            self.session.run.define_metric(curves, step_metric="epoch")
        self.session.run.define_metric("step/*", step_metric=STEP_AXIS)

    def _log_history(self, epochs: History, steps: History) -> None:
        # Each epoch follows its steps. Those of an epoch that is not yet saved are held back.
        saved_steps = [row for row in steps if row["epoch"] <= len(epochs)]
        for row in sorted([*saved_steps, *epochs], key=itemgetter("epoch"))[self.session.step :]:
            if "step" in row:
                row = {STEP_AXIS: int(row["step"])} | {k: row[n] for n, k in STEP_KEYS.items()}
            self.session.log_row(row)

    def _log_results(self, model_path: Path | None) -> None:
        directory, run = self.directory, self.session.run
        steps = read_history(directory, STEPS_FILE) if (directory / STEPS_FILE).exists() else []
        self._log_history(read_history(directory), steps)
        metrics = Metrics.read(directory).root
        run.summary.update(metrics)
        # Panels show the media of the history, not of the summary.
        self.session.log_row(dict(_iterate_media(directory, metrics)))
        if model_path:
            run.log_artifact(model_path, name=f"model-{run.id}", type="model")


def _iterate_media(directory: Path, metrics: dict[str, float]) -> Iterator[tuple[str, Any]]:
    import wandb

    rows = [[*key.split("/", 2), value] for key, value in metrics.items() if key.count("/") > 1]
    columns: list[Any] = ["split", "score", "class", "value"]
    yield "per_class", wandb.Table(columns=columns, data=rows)
    if (directory / Confusion.file_name).exists():
        yield "confusion_matrix", _build_confusion_chart(Confusion.read(directory))
    for name, caption in CAPTIONS.items():
        if (figure := directory / f"{name}.png").exists():
            yield f"pictures/{name}", wandb.Image(str(figure), caption=caption)
    samples = load_samples(directory).samples if (directory / SAMPLES_FILE).exists() else []
    examples = [sample for sample in samples if sample.kind != "neighbors"]
    for index, sample in enumerate(examples[:_MAX_CLOUD_COUNT]):
        for name, cloud in _iterate_clouds(sample):
            yield f"clouds/{index}_{name}", wandb.Object3D(cloud, caption=sample.title)


def _build_confusion_chart(confusion: Confusion) -> Any:
    """The chart of `wandb.plot.confusion_matrix`, which would need a label for every point."""
    import wandb

    columns: list[Any] = ["Actual", "Predicted", "nPredictions"]
    cells = [
        [target, prediction, count]
        for target, counts in zip(confusion.class_names, confusion.matrix, strict=True)
        for prediction, count in zip(confusion.class_names, counts, strict=True)
    ]
    return wandb.plot_table(
        "wandb/confusion_matrix/v1",
        wandb.Table(columns=columns, data=cells),
        fields={column: column for column in columns},
        string_fields={"title": "Confusion matrix"},
    )


def _iterate_clouds(sample: Sample) -> Iterator[tuple[str, Any]]:
    if sample.kind == "scan":
        kinds = (
            ("label", sample.true_boxes, [0, 200, 0]),
            ("found", sample.predicted_boxes, [230, 0, 0]),
        )
        boxes = [
            {"corners": corners.tolist(), "label": label, "color": color}
            for label, group, color in kinds
            for corners in (() if group is None else group)
        ]
        yield "boxes", {"type": "lidar/beta", "points": sample.xyz, "boxes": np.array(boxes)}
    elif not sample.get_label_arrays():
        yield sample.kind, sample.xyz
    for name, labels in sample.get_label_arrays().items():
        yield name, np.column_stack([sample.xyz, labels % _CATEGORY_COLOR_COUNT + 1])
