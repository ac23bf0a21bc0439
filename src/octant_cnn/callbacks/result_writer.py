"""Writing what an evaluation leaves beside its metrics."""

from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer

from octant_cnn.callbacks.prediction_collector import PredictionCollector, gather_objects
from octant_cnn.callbacks.sample_collector import SampleCollector
from octant_cnn.io.kitti.directories import write_results
from octant_cnn.io.kitti.objects import Objects
from octant_cnn.reporting.pictures import draw_run
from octant_cnn.reporting.predictions import SamplePrediction, write_predictions
from octant_cnn.reporting.record import Confusion
from octant_cnn.reporting.samples import save_samples

RESULTS_DIRECTORY = "results"


class ResultWriter(Callback):
    """Keeps the last evaluation's confusion matrix and the test's predictions, for `write`."""

    def __init__(self, collector: SampleCollector) -> None:
        self.collector = collector
        self._detections: dict[str, Objects] = {}
        self._shard, self._predictions = PredictionCollector(), list[SamplePrediction]()

    def on_test_batch_end(
        self, trainer: Trainer, task: Any, outputs: Any, batch: Any, *_: Any
    ) -> None:
        self._detections |= outputs.get("objects", {})
        self._shard.add_batch(task, batch, outputs)

    def on_test_end(self, trainer: Trainer, task: Any) -> None:
        shards = gather_objects(trainer, self._detections)
        self._detections = {frame: boxes for shard in shards for frame, boxes in shard.items()}
        self._predictions = self._shard.gather(trainer)
        self.on_validation_end(trainer, task)

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        self._class_names, self._matrix = task.evaluation_class_names, task.confusion_matrix

    def write(self, directory: Path) -> None:
        """Write the confusion matrix, the predictions, the samples and the figures."""
        if self._matrix is not None:
            Confusion(class_names=self._class_names, matrix=self._matrix.tolist()).write(directory)
        for frame, objects in self._detections.items():
            write_results(directory / RESULTS_DIRECTORY, frame, objects)
        if self._predictions:
            write_predictions(directory, self._predictions)
        if self.collector.samples:
            save_samples(directory, self.collector.samples, self._class_names)
        draw_run(directory)
