import numpy as np
import pytest
from shapely import affinity, box

from octant_cnn.metrics.box_overlap import (
    compute_box_iou,
    compute_image_coverage,
    compute_image_iou,
)


def build_footprint(h, w, length, x, y, z, ry):
    upright = box(x - length / 2, z - w / 2, x + length / 2, z + w / 2)
    return affinity.rotate(upright, -ry, origin=(x, z), use_radians=True)


def compute_shapely_iou(first, second):
    a, b = build_footprint(*first), build_footprint(*second)
    # Snapping keeps shapely itself reliable on edges that almost coincide.
    area = a.intersection(b, grid_size=1e-9).area if a.area and b.area else 0
    height = max(0, min(first[4], second[4]) - max(first[4] - first[0], second[4] - second[0]))
    if area == 0:
        return 0, 0
    volume = area * height
    return area / (a.area + b.area - area), volume / (
        a.area * first[0] + b.area * second[0] - volume
    )


def test_random_boxes_agree_with_shapely():
    low, high = [0.5, 0.3, 0.5, -2, 1, 30, -7], [2, 3, 6, 2, 2, 34, 7]
    first, second = np.random.default_rng(0).uniform(low, high, (2, 400, 7))
    expected = np.array([compute_shapely_iou(a, b) for a, b in zip(first, second, strict=True)])
    assert 100 < np.count_nonzero(expected[:, 0]) < 390
    np.testing.assert_allclose(np.transpose(compute_box_iou(first, second)), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("size", "along", "across", "rotation", "bev"),
    [
        pytest.param((2, 2, 4), 0, 0, 0, 1, id="identical"),
        pytest.param((2, 2, 4), 0, 0, np.pi, 1, id="reversed"),
        pytest.param((2, 4, 2), 0, 0, np.pi / 2, 1, id="sides swapped"),
        pytest.param((2, 2, 4), 0, 0, 1e-13, 1, id="almost identical"),
        pytest.param((2, 2, 4), 4, 0, 0, 0, id="touching ends"),
        pytest.param((2, 2, 4), 1, 2, 0, 0, id="touching sides"),
        pytest.param((2, 2, 4), 4, 2, 0, 0, id="touching corners"),
        pytest.param((2, 2, 4), 2, 0, 0, 1 / 3, id="slid along shared edges"),
        pytest.param((1, 1, 1), 0.5, 0, 0.4, 1 / 8, id="nested"),
        pytest.param((2, 1, 2), 1, 0.5, 0, 1 / 4, id="nested in a corner"),
        pytest.param((2, 0, 4), 0, 0, 0, 0, id="no width"),
        pytest.param((0, 0, 0), 0, 0, 0, 0, id="a point"),
    ],
)
def test_degenerate_pairs_at_every_heading(size, along, across, rotation, bev):
    for ry in [0, np.pi / 2, -np.pi, np.pi / 4, 0.3, -1.57]:
        first = np.array([2, 2, 4, -7.3, 1.6, 41.9, ry])
        x = first[3] + along * np.cos(ry) + across * np.sin(ry)
        z = first[5] - along * np.sin(ry) + across * np.cos(ry)
        second = np.array([*size, x, 1.6, z, ry + rotation])
        both_ways = compute_box_iou(np.array([first, second]), np.array([second, first]))
        np.testing.assert_allclose(both_ways[0], bev, atol=1e-12)
        np.testing.assert_allclose(
            np.transpose(both_ways), [compute_shapely_iou(first, second)] * 2, atol=1e-7
        )


@pytest.mark.parametrize("size", [0.0, -1.0])
def test_boxes_without_a_size_do_not_overlap_themselves(size):
    boxes = np.array([[size, size, size, -1000, -1000, -1000, -10]])
    assert np.array(compute_box_iou(boxes, boxes)).tolist() == [[0], [0]]


def test_image_boxes_get_no_extra_pixel():
    first = np.array([[0.0, 0, 10, 10]] * 3 + [[5, 5, 5, 5]])
    second = np.array([[5.0, 0, 25, 10], [10, 0, 20, 10], [20, 20, 30, 30], [5, 5, 5, 5]])
    assert compute_image_iou(first, second).tolist() == [0.2, 0, 0, 0]
    assert compute_image_coverage(first, second).tolist() == [0.5, 0, 0, 0]
