"""Segmenting shapes into parts."""

import torch

from octant_cnn.inference.shapes import segment_parts
from octant_cnn.metrics.labels import PartIoU
from octant_cnn.tasks.base import Batch, Outputs, Task, to_array, to_shapes


class PartSegmentation(Task):
    """A batch has `xyz` (B, N, 3), z up and in the unit sphere, `category` (B,) and `label` (B, N).
    A model with channels also takes `features` (B, N, channels).

    In evaluation, `xyz` and `label` may also be lists for shapes of any sizes. The prediction is
    `label`, a list of (N,), among the parts of each shape's category.
    """

    name = "partseg"

    def build_metrics(self) -> None:
        self.iou = PartIoU(self.card.category_names, self.card.category_parts)

    def predict_batch(self, batch: Batch) -> Outputs:
        labels, card = [], self.card
        for index, xyz in enumerate(to_shapes(batch)):
            category = int(batch["category"][index])
            parts = card.category_parts[category]
            probabilities = segment_parts(
                self.network,
                xyz,
                category,
                parts,
                self.preprocessing,
                card.turn_degrees,
                card.channels,
            )
            if self.is_validating:
                self.add_validation_probabilities(probabilities, batch["label"][index])
            labels.append(torch.from_numpy(probabilities.argmax(axis=1)))
        return {"label": labels}

    def evaluate_batch(self, batch: Batch, outputs: Outputs) -> None:
        for index, category in enumerate(batch["category"].tolist()):
            targets = torch.tensor(to_array(batch["label"][index]))
            self.iou.update(outputs["label"][index], targets, category)

    def compute_metrics(self) -> dict[str, float]:
        metrics = self.iou.compute()
        self.iou.reset()
        return metrics
