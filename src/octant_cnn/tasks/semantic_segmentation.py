"""Labelling every point of rooms and scans."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from octant_cnn.inference.prediction import Prediction
from octant_cnn.inference.scenes import label_blocks, label_cloud, label_scene
from octant_cnn.metrics.labels import ConfusionMetrics
from octant_cnn.preprocessing.blocks import sample_block_point_indices
from octant_cnn.tasks.base import Batch, Outputs, Task, to_array

_MIN_LOG_PROBABILITY = -80.0  # finite, so that a point without a label has a gradient of 0
_MAX_LOSS_POINT_COUNT = 1_000_000


class SemanticSegmentation(Task):
    """A batch has blocks: `xyz` (B, N, 3), `features` (B, N, channels) and `label` (B, N).

    Training also reads each point's `weight` (B, N), if there is one. In evaluation, a batch may
    instead have one whole `scene` or `cloud`, with `label` (N,). The prediction is `label`.

    For the octant U-Net, `sizes` may divide the N points of a single row into separate crops. Where
    a label stands for several classes, `allowed` (..., N, classes) marks them: the loss is minus
    the log of their summed probability, and any of them counts as correct.

    Scenes that are tested without overlap also get the authors' metrics, as `sampled_*`.
    """

    name = "semseg"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.card.architecture.is_unet:
            self.cuda_graph = False  # the shapes vary, and the pyramid is built on the host

    def compute_loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if not (self.card.architecture.is_unet or "allowed" in batch):
            return super().compute_loss(batch)
        xyz, features = batch["xyz"], batch["features"]
        penalty: Tensor | float = 0.0
        if "sizes" in batch:
            crops = xyz[0].split(batch["sizes"].tolist())
            logits = self.network.label_clouds(crops, features[0])
        elif self.card.architecture.is_unet:
            logits = self.network(xyz, features).flatten(0, 1)
        else:
            logits, penalty = self.network.forward_with_penalty(xyz, features)
            logits = logits.flatten(0, 1)
        labels, class_count = batch["label"].flatten().long(), logits.shape[1]
        weights = batch["weight"].flatten() * (labels >= 0) if "weight" in batch else labels >= 0
        # Classes first, since torch reduces slowly over a short last axis.
        scores = logits.float().T.contiguous().log_softmax(dim=0)
        if "allowed" in batch:
            allowed = batch["allowed"].flatten(0, 1).T[:class_count].contiguous()
        else:
            allowed = labels == torch.arange(class_count, device=labels.device)[:, None]
        if self._losses:
            is_single = (weights > 0) & (allowed.sum(dim=0) == 1)
            loss = self.compute_custom_loss(logits[is_single], labels[is_single])
        else:
            plain_losses = -scores.masked_fill(~allowed, _MIN_LOG_PROBABILITY).logsumexp(dim=0)
            losses = plain_losses.lerp(-scores.mean(dim=0), self.recipe.label_smoothing)
            if self.recipe.focal_gamma:
                losses = losses * self.compute_focal_weights(plain_losses)
            loss = (losses * weights).sum() / weights.sum().clamp(min=1e-6)
        is_correct = (allowed & (scores == scores.amax(dim=0))).any(dim=0) & (weights > 0)
        accuracy = is_correct.sum() / (weights > 0).sum().clamp(min=1)
        return loss + self.scale_penalty(penalty), accuracy

    def build_metrics(self) -> None:
        self.confusion = ConfusionMetrics(self.evaluation_class_names)
        self.sampled_confusion = ConfusionMetrics(self.evaluation_class_names)

    def predict_batch(self, batch: Batch) -> Outputs:
        network, preprocessing = self.network, self.preprocessing
        if "scene" in batch:
            probabilities = label_scene(network, batch["scene"], preprocessing)
            self.add_validation_probabilities(probabilities, batch["label"])
            labels = probabilities.argmax(axis=1)
        elif "cloud" in batch:
            prediction = label_cloud(network, batch["cloud"], self.card.channels, preprocessing)
            labels = prediction.labels
            if self.is_validating:
                self._add_cloud_loss(batch, prediction)
        else:
            inputs = [to_array(batch[key]) for key in ("xyz", "features")]
            blocks = np.concatenate(inputs, axis=2, dtype=np.float32)
            labels = label_blocks(network, blocks, preprocessing.points)
        return {"label": torch.from_numpy(labels)}

    def _add_cloud_loss(self, batch: Batch, prediction: Prediction) -> None:
        """On an even sample of the points that have one class, which bounds the memory."""
        rows = np.flatnonzero(prediction.labels >= 0)
        rows = rows[:: len(rows) // _MAX_LOSS_POINT_COUNT + 1]
        if "allowed" in batch:
            rows = rows[to_array(batch["allowed"])[rows].sum(axis=1) == 1]
        targets = to_array(batch["label"])[rows]
        self.add_validation_probabilities(prediction.select_probabilities(rows), targets)

    def evaluate_batch(self, batch: Batch, outputs: Outputs) -> None:
        predictions, targets = outputs["label"], torch.tensor(to_array(batch["label"]))
        if "allowed" in batch:
            is_allowed = batch["allowed"].gather(-1, predictions.clamp(min=0)[..., None])[..., 0]
            targets = torch.where(is_allowed & (targets >= 0), predictions, targets)
            outputs["target"] = targets
        self.confusion.update(predictions, targets)
        blocking, point_count = self.preprocessing.blocking, self.preprocessing.points
        is_disjoint = blocking and blocking.kind == "columns" and self.preprocessing.votes == 1
        if "scene" in batch and self.trainer.testing and blocking and is_disjoint:
            rows = sample_block_point_indices(batch["scene"], blocking.cells_per_side, point_count)
            self.sampled_confusion.update(predictions[rows], targets[rows])

    def compute_metrics(self) -> dict[str, float]:
        self.confusion_matrix, metrics = self.confusion.compute_and_reset()
        _, sampled = self.sampled_confusion.compute_and_reset()
        return metrics | {f"sampled_{k}": value for k, value in sampled.items() if "/" not in k}
