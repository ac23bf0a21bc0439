"""Metrics of predicted labels, as torchmetrics Metrics."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from octant_cnn.metrics.confusion import compute_confusion_metrics
from octant_cnn.metrics.group_means import GroupMeans


class ConfusionMetrics(Metric):
    """Accumulates a confusion matrix, and returns `compute_confusion_metrics` of it."""

    full_state_update = False
    matrix: Tensor

    def __init__(self, class_names: Sequence[str]) -> None:
        super().__init__()
        self.class_names = list(class_names)
        shape = len(class_names), len(class_names)
        self.add_state("matrix", torch.zeros(shape, dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, predictions: Tensor, targets: Tensor) -> None:
        """Add class indices of equal shape. A negative target is unlabelled, and is ignored."""
        if targets.numel() and (highest := int(targets.max())) >= len(self.matrix):
            raise ValueError(f"label {highest} is out of range for {len(self.matrix)} classes")
        pairs = (targets.long() * len(self.matrix) + predictions)[targets >= 0]
        self.matrix += (
            pairs.bincount(minlength=self.matrix.numel()).view_as(self.matrix).to(self.device)
        )

    def compute(self) -> dict[str, float]:
        return compute_confusion_metrics(self.matrix.cpu().numpy(), self.class_names)

    def compute_and_reset(self) -> tuple[np.ndarray, dict[str, float]]:
        """The matrix over all processes, and its metrics."""
        with self.sync_context():
            matrix = self.matrix.cpu().numpy().copy()
        self.reset()
        return matrix, compute_confusion_metrics(matrix, self.class_names)


def compute_shape_iou(predictions: Tensor, targets: Tensor, parts: Sequence[int]) -> float:
    """The mean IoU of (N,) labels over `parts`. A part that is absent from both counts 1."""
    column = torch.tensor(parts, device=targets.device)[:, None]
    predicted_masks, target_masks = predictions == column, targets == column
    intersections = (predicted_masks & target_masks).sum(dim=1).tolist()
    unions = (predicted_masks | target_masks).sum(dim=1).tolist()
    ious = [
        intersection / union if union else 1.0
        for intersection, union in zip(intersections, unions, strict=True)
    ]
    return sum(ious) / len(ious)


class PartIoU(GroupMeans):
    """`instance_miou` over shapes, `class_miou` over the categories present, and `iou/<category>`.

    A shape's IoU is `compute_shape_iou` over its category's parts.
    """

    def __init__(
        self, category_names: Sequence[str], category_parts: Sequence[Sequence[int]]
    ) -> None:
        super().__init__(category_names)
        self.category_parts = category_parts

    def update(self, predictions: Tensor, targets: Tensor, category: int) -> None:
        """Add one shape's (N,) labels."""
        self.add(category, compute_shape_iou(predictions, targets, self.category_parts[category]))

    def compute(self) -> dict[str, float]:
        category_ious = self.compute_means("instance_miou", "iou")
        instance = category_ious.pop("instance_miou")
        return {
            "instance_miou": instance,
            "class_miou": sum(category_ious.values()) / len(category_ious),
        } | category_ious


class RobustnessMetrics(GroupMeans):
    """The accuracy of each case, as `robustness/<case>`, and over all as `robustness/mean`."""

    def update(self, case_index: int, is_correct: np.ndarray) -> None:
        for value in is_correct.tolist():
            self.add(case_index, value)

    def compute(self) -> dict[str, float]:
        return self.compute_means("robustness/mean", "robustness")
