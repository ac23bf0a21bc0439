"""3D detection from 2D boxes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from octant_cnn.inference.boxes import detect_boxes
from octant_cnn.inference.forward import run_network
from octant_cnn.io.kitti.objects import CLASSES, Objects
from octant_cnn.metrics.box_fit import BoxFit
from octant_cnn.metrics.kitti_metric import KittiAveragePrecision
from octant_cnn.models.box_coding import decode_best_boxes
from octant_cnn.preprocessing.center_view import build_frustum_batch, to_label_boxes
from octant_cnn.preprocessing.frustums import Frustums
from octant_cnn.tasks.base import Batch, Outputs, Task, to_array
from octant_cnn.tasks.detection_loss import compute_loss_terms, sum_loss_terms

_BOX_KEYS = ("center", "size", "heading")


class Detection(Task):
    """A batch has frustums in their centre view: `points` (B, N, 4), with the reflectance last, and
    `class_index` (B,). Its targets are `mask` (B, N), `center` (B, 3), `size` (B, 3), `heading`
    (B,) and `template` (B,). The predictions are `center`, `size` and `heading`.

    In evaluation, a batch may instead have whole frames: `frame_indices` into `frustums`. The
    prediction is then `objects`, by the frames' names. Frames with a `label` each get KITTI's AP,
    and all other batches the overlap with the box behind each frustum.
    """

    name = "det"
    supports_custom_loss = False

    def build_metrics(self) -> None:
        self.average_precision, self.box_fit = KittiAveragePrecision(), BoxFit()
        self._has_frame_labels = False

    def _compute_task_loss(self, batch: Batch) -> tuple[Tensor, Any]:
        """The loss without the network's penalty, and the network's outputs."""
        xyz, reflectance = batch["points"].split([3, 1], dim=2)
        outputs = self.network(xyz.contiguous(), reflectance.contiguous(), batch["class_index"])
        terms = compute_loss_terms(outputs.mask_logits, outputs.first_center, outputs.box, batch)
        return sum_loss_terms(terms), outputs

    def compute_loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        loss, outputs = self._compute_task_loss(batch)
        accuracy = (outputs.mask_logits.argmax(dim=2) == batch["mask"]).float().mean()
        return loss + self.scale_penalty(outputs.penalty), accuracy

    def predict_batch(self, batch: Batch) -> Outputs:
        if "frustums" not in batch:
            xyz, features = np.split(to_array(batch["points"]), [3], axis=2)
            category = to_array(batch["class_index"])
            outputs = run_network(self.network, xyz=xyz, features=features, category=category)
            boxes = decode_best_boxes(outputs.first_center, outputs.box)
            return {key: values.cpu() for key, values in zip(_BOX_KEYS, boxes, strict=True)}
        frustums = batch["frustums"]
        members = {
            frustums.frames[i]: frustums.get_frustum_indices(i) for i in batch["frame_indices"]
        }
        indices = np.concatenate(list(members.values()))
        objects = detect_boxes(self.network, frustums, indices, self.preprocessing.points)
        return {
            "objects": {name: objects.select(np.isin(indices, m)) for name, m in members.items()}
        }

    def evaluate_batch(self, batch: Batch, outputs: Outputs) -> None:
        if "frustums" not in batch:
            types = np.array(CLASSES)[to_array(batch["class_index"])]
            self.box_fit.update(_to_objects(types, outputs), _to_objects(types, batch))
            return
        frustums, predictions = batch["frustums"], outputs["objects"].values()
        frames = list(zip(batch["frame_indices"], predictions, strict=True))
        if "label" in batch:
            self._has_frame_labels = True
            for (frame_index, objects), labels in zip(frames, batch["label"], strict=True):
                self.average_precision.update(frame_index, labels, objects)
        else:
            for frame_index, objects in frames:
                indices = frustums.get_frustum_indices(frame_index)
                self.box_fit.update(objects, frustums.objects.select(indices))
                if self.is_validating and len(indices):
                    self._add_frame_loss(frustums, indices)

    def _add_frame_loss(self, frustums: Frustums, indices: np.ndarray) -> None:
        arrays = build_frustum_batch(frustums, indices, self.preprocessing.points)
        batch = {key: torch.tensor(array, device=self.device) for key, array in arrays.items()}
        with torch.autocast(self.device.type, enabled=False):
            loss, _ = self._compute_task_loss(batch)
        self.add_validation_loss(float(loss) * len(indices), len(indices))

    def compute_metrics(self) -> dict[str, float]:
        # A process may have seen no frame.
        has_labels = self.trainer.strategy.reduce_boolean_decision(self._has_frame_labels, False)
        metric = self.average_precision if has_labels else self.box_fit
        metrics = {key: float(value) for key, value in metric.compute().items()}
        metric.reset()
        self._has_frame_labels = False
        return metrics


def _to_objects(types: np.ndarray, values: Batch) -> Objects:
    center, size, heading = (to_array(values[key]) for key in _BOX_KEYS)
    box = to_label_boxes(center, size, heading)
    return Objects.from_columns(types, box2d=np.zeros((len(box), 4)), box=box)
