"""Score a model of ASPRS classes on a classified tile, on disturbed copies and on other tiles.

    python -m experiments.disturbed_scans RUN/model.pt SEED TILE.laz [OTHER.laz ...]

The scores are the IoU of ground (2), vegetation (3 to 5) and buildings (6). They count the points
that are truly one of the three, so any other answer on such a point is an error.
"""

import sys
from collections.abc import Iterator

import laspy
import numpy as np
from sklearn.metrics import jaccard_score

import octant_cnn
from octant_cnn.inference.model import Model

COLUMNS = ["x", "y", "z", "intensity", "return_number", "number_of_returns"]
GROUND, VEGETATION, BUILDING = CLASSES = 2, 5, 6

Scan = tuple[np.ndarray, np.ndarray]  # (N, 6) points and (N,) codes


def read_scan(path: str) -> Scan:
    las = laspy.read(path)
    points = np.column_stack([np.asarray(las[name], float) for name in COLUMNS])
    return points, np.array(las.classification)


def compute_ious(targets: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """In percent, with NaN for a class that `targets` lack."""
    targets, predictions = (
        np.where(np.isin(c, (3, 4)), VEGETATION, c) for c in (targets, predictions)
    )
    is_scored = np.isin(targets, CLASSES)
    ious = jaccard_score(
        targets[is_scored], predictions[is_scored], labels=CLASSES, average=None, zero_division=0
    )
    return np.where(np.isin(CLASSES, targets), 100 * ious, np.nan)


def iterate_disturbances(scan: Scan, rng: np.random.Generator) -> Iterator[tuple[str, Scan]]:
    points, codes = scan
    low, high = points[:, :3].min(axis=0), points[:, :3].max(axis=0)
    yield "as it is", scan

    angle, sloped = rng.uniform(0, 2 * np.pi), points.copy()
    sloped[:, 2] += 0.3 * (points[:, :2] - low[:2]) @ [np.cos(angle), np.sin(angle)]
    yield "on a slope of 30%", (sloped, codes)

    strays = points[rng.integers(len(points), size=50)]
    strays[:, 2] += rng.uniform(-30, 200, 50)
    yield "50 stray points", (np.vstack([points, strays]), np.append(codes, np.zeros(50, int)))

    dimmed = points.copy()
    dimmed[:, 3] //= 16
    yield "intensity divided by 16", (dimmed, codes)

    keep = rng.random(len(points)) < 0.2
    yield "a fifth of the points", (points[keep], codes[keep])

    # Of 100 random positions, the one with the most ground.
    size = np.array([24, 21])
    corners = rng.uniform(low[:2], high[:2] - size, (100, 2))
    masks = [((points[:, :2] >= c) & (points[:, :2] < c + size)).all(axis=1) for c in corners]
    is_roof = max(masks, key=lambda mask: np.mean(codes[mask] == GROUND)) & (codes == GROUND)
    raised = points.copy()
    raised[is_roof, 2] += 7
    yield "ground raised as a roof", (raised, np.where(is_roof, BUILDING, codes))


def print_scores(model: Model, name: str, scan: Scan) -> None:
    prediction = model.predict(scan[0], columns=COLUMNS)
    ious = compute_ious(scan[1], model.codes(prediction))
    print(f"{name[-40:]:40} {np.nanmean(ious):5.1f}  ", *(f"{iou:5.1f}" for iou in ious))


def main(checkpoint: str, seed: str, tile: str, *others: str) -> None:
    model = octant_cnn.load(checkpoint)
    for name, scan in iterate_disturbances(read_scan(tile), np.random.default_rng(int(seed))):
        print_scores(model, name, scan)
    for path in others:
        print_scores(model, path, read_scan(path))


if __name__ == "__main__":
    main(*sys.argv[1:])
