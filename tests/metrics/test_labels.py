import numpy as np
import pytest
import torch
from sklearn import metrics

from octant_cnn.io.kitti.objects import Objects
from octant_cnn.metrics.box_fit import BoxFit
from octant_cnn.metrics.labels import ConfusionMetrics, PartIoU


def test_confusion_metrics_exclude_classes_without_targets():
    rng = np.random.default_rng(0)
    targets, predictions = rng.choice([0, 1, 3], 500), rng.integers(4, size=500)
    metric = ConfusionMetrics(list("abcde"))
    for rows in np.array_split(np.arange(500), 7):
        metric.update(torch.tensor(predictions[rows]), torch.tensor(targets[rows]))
    results, present = metric.compute(), {"labels": [0, 1, 3], "average": "macro"}
    assert results["oa"] == pytest.approx(metrics.accuracy_score(targets, predictions))
    assert results["macc"] == pytest.approx(metrics.recall_score(targets, predictions, **present))
    assert results["miou"] == pytest.approx(metrics.jaccard_score(targets, predictions, **present))


def test_part_iou_matches_values_computed_by_hand():
    metric = PartIoU(["mug", "lamp", "cap"], [[0, 1], [2, 3, 4], [5, 6]])
    for predictions, targets, category in [
        ([0, 0, 1, 1], [0, 1, 1, 1], 0),  # 1/2 and 2/3
        ([2, 2, 2, 2], [2, 2, 3, 3], 1),  # 1/2, 0, and 1 for the part that both lack
        ([2, 3, 4, 4], [2, 3, 3, 3], 1),  # 1, 1/3, and 0 for the part that was only predicted
    ]:
        metric.update(torch.tensor(predictions), torch.tensor(targets), category)
    mug, lamps = 7 / 12, (1 / 2, 4 / 9)
    assert metric.compute() == pytest.approx(
        {
            "instance_miou": (mug + sum(lamps)) / 3,
            "class_miou": (mug + sum(lamps) / 2) / 2,
            "iou/mug": mug,
            "iou/lamp": sum(lamps) / 2,
        }
    )


def test_box_fit_is_the_mean_overlap_of_each_class_present():
    def create_cubes(*positions):
        boxes = [[1, 1, 1, x, 0, 9, 0] for x in positions]
        return Objects.from_columns(["Car", "Car", "Cyclist"], box2d=np.zeros(4), box=boxes)

    metric = BoxFit()
    metric.update(create_cubes(0, 0.5, 2), create_cubes(0, 0, 0))
    expected = {"iou_3d": 4 / 9, "iou_3d/Car": 2 / 3, "iou_3d/Cyclist": 0}
    assert metric.compute() == pytest.approx(expected)
