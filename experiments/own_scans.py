"""A random forest on local height and shape features: the baseline for `dataset=folder`.

    python -m experiments.own_scans split SCAN.laz DIR   # writes DIR/tune and DIR/final
    python -m experiments.own_scans forest DIR           # tunes on DIR/tune, tests on DIR/final

`final` trains on the western half of the points and tests on the eastern half. `tune` holds the
western half alone: its `test` is a strip from west to east, so that it contains every class.
"""

import sys
from itertools import product
from pathlib import Path

import laspy
import numpy as np
from scipy.spatial import KDTree
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import jaccard_score

from octant_cnn.data.directory.statistics import DEFAULT_CHANNELS
from octant_cnn.io.clouds import read_cloud

STRIP = (0.0, 0.25)  # fractions of the western points, from south to north
SPHERES, CYLINDERS = (8, 16, 32, 64), (6, 12, 25, 50, 100, 200)  # in nearest points
LEAF_SIZES, FEATURE_FRACTIONS, BALANCES = (1, 5, 20), ("sqrt", 0.3), (0, 0.25, 0.5, 0.75, 1)
TUNING_TREE_COUNT, TREE_COUNT = 50, 300


def split_scan(scan: Path, directory: Path) -> None:
    las = laspy.read(scan)
    x, y = np.asarray(las.x), np.asarray(las.y)
    west = x < np.median(x)
    south, north = np.quantile(y[west], STRIP)
    strip = (y >= south) & (y < north)
    parts = {
        "final/train/west": west,
        "final/test/east": ~west,
        "tune/train/rest": west & ~strip,
        "tune/test/strip": west & strip,
    }
    for name, keep in parts.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        las[keep].write(directory / f"{name}.laz")


def compute_features(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features of geometry, the channels that the network is offered too, and the labels."""
    cloud = read_cloud(path)
    xyz, columns = cloud.xyz - cloud.xyz.min(axis=0), []
    distances, neighbor_indices = KDTree(xyz).query(xyz, max(SPHERES))
    for neighbor_count in SPHERES:
        offsets = xyz[neighbor_indices[:, :neighbor_count]] - xyz[:, None]
        center = offsets.mean(axis=1)
        centered = offsets - center[:, None]
        values, vectors = np.linalg.eigh(centered.transpose(0, 2, 1) @ centered / neighbor_count)
        low, middle, high = values.clip(min=1e-12).T
        normal = vectors[..., 0] * np.where(vectors[:, 2:, 0] < 0, -1, 1)
        columns += [(high - middle) / high, (middle - low) / high, low / high, low, normal[:, 2]]
        columns += [(center * normal).sum(axis=1), center[:, 2], distances[:, neighbor_count - 1]]
    distances, neighbor_indices = KDTree(xyz[:, :2]).query(xyz[:, :2], max(CYLINDERS))
    for neighbor_count in CYLINDERS:
        height_differences = xyz[:, 2:] - xyz[neighbor_indices[:, 1:neighbor_count], 2]
        slope = height_differences / np.maximum(distances[:, 1:neighbor_count], 0.01)
        columns += [
            height_differences.max(axis=1),
            height_differences.min(axis=1),
            height_differences.mean(axis=1),
            height_differences.std(axis=1),
        ]
        columns += [
            (height_differences > 0).mean(axis=1),
            slope.max(axis=1),
            distances[:, neighbor_count - 1],
        ]
    names = [name for name in DEFAULT_CHANNELS if name in cloud.channel_names]
    return np.stack(columns, axis=1), cloud.stack_channels(names), cloud.labels()


def _load_features(directory: Path) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    return [compute_features(next((directory / part).iterdir())) for part in ("train", "test")]


def _compute_class_ious(
    data: list, channels: bool, leaf_size: int, feature_fraction: object, tree_count: int, seed: int
) -> dict:
    """The IoU of each test class, for each `balance`: votes are divided by count ** balance."""
    train, test = (np.hstack(part[: 1 + channels]) for part in data)
    train_labels, test_labels = (part[2] for part in data)
    forest = RandomForestClassifier(
        tree_count, min_samples_leaf=leaf_size, max_features=feature_fraction, random_state=seed
    )
    votes = forest.fit(train, train_labels).predict_proba(test)
    counts = np.unique(train_labels, return_counts=True)[1]
    return {
        balance: jaccard_score(
            test_labels,
            forest.classes_[(votes / counts**balance).argmax(axis=1)],
            labels=np.unique(test_labels),
            average=None,
        )
        for balance in BALANCES
    }


def tune_forest(directory: Path) -> tuple:
    data, results = _load_features(directory / "tune"), {}
    for setting in product((False, True), LEAF_SIZES, FEATURE_FRACTIONS):
        for balance, ious in _compute_class_ious(data, *setting, TUNING_TREE_COUNT, seed=0).items():
            results[*setting, balance] = ious.mean()
    best = max(results, key=results.__getitem__)
    print(f"strip: mIoU {results[best]:.2%} with channels, leaf size, features, balance = {best}")
    return best


def tune_and_evaluate(directory: Path) -> None:
    evaluate_forest(directory, *tune_forest(directory))


def evaluate_forest(
    directory: Path, channels: bool, leaf_size: int, feature_fraction: object, balance: float
) -> None:
    setting = channels, leaf_size, feature_fraction
    ious = _compute_class_ious(_load_features(directory / "final"), *setting, TREE_COUNT, seed=0)[
        balance
    ]
    print(f"east: mIoU {ious.mean():.2%}; each class: {', '.join(f'{iou:.1%}' for iou in ious)}")


if __name__ == "__main__":
    {"split": split_scan, "forest": tune_and_evaluate}[sys.argv[1]](*map(Path, sys.argv[2:]))
