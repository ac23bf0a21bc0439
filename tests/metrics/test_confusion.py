import numpy as np
import pytest
from sklearn import metrics

from octant_cnn.metrics.confusion import compute_confusion_metrics


def test_metrics_equal_scikit_learns_over_the_target_classes():
    rng = np.random.default_rng(0)
    targets = rng.choice([0, 1, 3], 500, p=[0.7, 0.2, 0.1])
    predictions = np.where(rng.random(500) < 0.6, targets, rng.integers(0, 4, 500))
    matrix = metrics.confusion_matrix(targets, predictions, labels=range(5))
    accuracy = metrics.recall_score(targets, predictions, labels=[0, 1, 3], average=None)
    iou = metrics.jaccard_score(targets, predictions, labels=[0, 1, 3], average=None)
    expected = {"oa": np.mean(targets == predictions), "macc": accuracy.mean(), "miou": iou.mean()}
    expected |= {f"accuracy/{name}": value for name, value in zip("abd", accuracy, strict=True)}
    expected |= {f"iou/{name}": value for name, value in zip("abd", iou, strict=True)}
    assert compute_confusion_metrics(matrix, "abcde") == pytest.approx(expected)


def test_empty_matrix_has_no_metrics():
    assert compute_confusion_metrics(np.zeros((2, 2)), "ab") == {}


def test_names_must_fit_the_matrix():
    with pytest.raises(ValueError, match=r"\(3, 3\), got \(2, 2\)"):
        compute_confusion_metrics(np.eye(2), "abc")
