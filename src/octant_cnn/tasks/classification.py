"""Classifying shapes."""

from zlib import crc32

import numpy as np
import torch

from octant_cnn.inference.shapes import classify_shapes
from octant_cnn.metrics.labels import ConfusionMetrics, RobustnessMetrics
from octant_cnn.preprocessing.corruptions import CORRUPTIONS, format_case, list_cases
from octant_cnn.preprocessing.rotations import build_rotation_matrices
from octant_cnn.preprocessing.shapes import rotate_shape
from octant_cnn.tasks.base import Batch, Outputs, Task, to_array, to_shapes


class Classification(Task):
    """A batch has `xyz` (B, N, 3), z up and in the unit sphere, and `label` (B,).
    A model with channels also takes `features` (B, N, channels).

    In evaluation, `xyz` may also be a list of clouds of any sizes. The predictions are `label`
    (B,), `probabilities` (B, classes), and the clouds that were classified as `xyz`.
    """

    name = "cls"
    robustness: RobustnessMetrics | None

    def enable_robustness_test(self) -> None:
        """Make a test also give `robustness/<corruption>/<strength>`, each an overall accuracy."""
        self.robustness = RobustnessMetrics([format_case(*case) for case in list_cases()])

    def build_metrics(self) -> None:
        self.confusion = ConfusionMetrics(self.evaluation_class_names)
        self.robustness = None

    def predict_batch(self, batch: Batch) -> Outputs:
        clouds = self.prepare_clouds(batch)
        probabilities = torch.from_numpy(self._classify(clouds))
        return {
            "label": probabilities.argmax(dim=1),
            "probabilities": probabilities,
            "xyz": [cloud[:, :3] for cloud in clouds],
        }

    def _classify(self, clouds: list[np.ndarray]) -> np.ndarray:
        degrees, channels = self.card.turn_degrees, self.card.channels
        return classify_shapes(self.network, clouds, self.preprocessing, degrees, channels)

    def prepare_clouds(self, batch: Batch) -> list[np.ndarray]:
        return to_shapes(batch)

    def evaluate_batch(self, batch: Batch, outputs: Outputs) -> None:
        self.add_validation_probabilities(outputs["probabilities"].numpy(), batch["label"])
        self.confusion.update(outputs["label"], torch.tensor(to_array(batch["label"])).flatten())
        if self.robustness is not None and self.trainer.testing:
            self._evaluate_corruptions(batch, outputs, self.robustness)

    def _evaluate_corruptions(
        self, batch: Batch, outputs: Outputs, metric: RobustnessMetrics
    ) -> None:
        shapes, channels = self.prepare_clouds(batch), self.card.channels
        seeds = [crc32(shape[:, :3].tobytes()) for shape in shapes]
        labels = to_array(batch["label"]).ravel()
        for index, (name, strength) in enumerate(list_cases()):
            if name == "none":
                metric.update(index, outputs["label"].numpy() == labels)
                continue
            clouds = [
                CORRUPTIONS[name].apply(shape, strength, channels, np.random.default_rng(seed))
                for shape, seed in zip(shapes, seeds, strict=True)
            ]
            metric.update(index, self._classify(clouds).argmax(axis=1) == labels)

    def compute_metrics(self) -> dict[str, float]:
        self.confusion_matrix, metrics = self.confusion.compute_and_reset()
        if self.robustness is not None and self.trainer.testing:
            metrics |= self.robustness.compute()
            self.robustness.reset()
        return {k: value for k, value in metrics.items() if not k.startswith(("miou", "iou/"))}


class RandomYawClassification(Classification):
    """Evaluates each shape at a random yaw.

    The angle is seeded by the shape's coordinates, so every model and process gets the same.
    """

    def prepare_clouds(self, batch: Batch) -> list[np.ndarray]:
        return [
            rotate_shape(
                xyz,
                build_rotation_matrices(
                    2 * np.pi * np.random.default_rng(crc32(xyz.tobytes())).random(1)
                )[0],
                self.card.channels,
            )
            for xyz in super().prepare_clouds(batch)
        ]
