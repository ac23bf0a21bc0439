"""Keeping the outcome for each test sample, so that two runs can be compared sample by sample."""

from collections.abc import Iterator
from typing import Any

import torch
from pytorch_lightning import Trainer

from octant_cnn.callbacks.sample_collector import Batch
from octant_cnn.metrics.labels import compute_shape_iou
from octant_cnn.reporting.predictions import SamplePrediction


class PredictionCollector:
    """Collects the batches of one process's shard of the test split."""

    def __init__(self) -> None:
        self._batches: list[list[SamplePrediction]] = []

    def add_batch(self, task: Any, batch: Batch, outputs: Any) -> None:
        self._batches.append(list(_iterate_predictions(task, batch, outputs)) if batch else [])

    def gather(self, trainer: Trainer) -> list[SamplePrediction]:
        """The samples of all processes, in the split's order. Processes take batches in turn."""
        shards = gather_objects(trainer, self._batches)
        return [row for batches in zip(*shards, strict=True) for rows in batches for row in rows]


def gather_objects[Value](trainer: Trainer, value: Value) -> list[Value]:
    """The `value` of each process, by rank."""
    values = [value] * trainer.world_size
    if trainer.world_size > 1:
        torch.distributed.all_gather_object(values, value)
    return values


def _iterate_predictions(task: Any, batch: Batch, outputs: Any) -> Iterator[SamplePrediction]:
    spec, card = task.card.architecture.task_spec, task.card
    if spec.is_classifier:
        names = task.evaluation_class_names
        for target, probabilities in zip(batch["label"], outputs["probabilities"], strict=True):
            confidence, predicted = probabilities.max(dim=0)
            is_correct = float(predicted == target)
            yield SamplePrediction(names[target], is_correct, names[predicted], float(confidence))
    elif spec.needs_category:
        shapes = zip(batch["category"].tolist(), outputs["label"], batch["label"], strict=True)
        for category, predictions, targets in shapes:
            iou = compute_shape_iou(predictions, targets, card.category_parts[category])
            yield SamplePrediction(card.category_names[category], iou)
    elif spec.is_partitioned:
        if "xyz" in batch:
            names = [""] * len(batch["xyz"])
        else:
            names = [batch["scene"].name if "scene" in batch else batch["cloud"].path.name]
        # Where a label allows several classes, the task has resolved it to one.
        pair = outputs["label"], outputs.get("target", batch["label"])
        scenes = (labels.reshape(len(names), -1) for labels in pair)
        for name, predictions, targets in zip(names, *scenes, strict=True):
            if labelled_count := int((targets >= 0).sum()):
                correct_count = int(((predictions == targets) & (targets >= 0)).sum())
                yield SamplePrediction(name, correct_count / labelled_count)
