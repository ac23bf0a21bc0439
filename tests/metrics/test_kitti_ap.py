"""Each rule on a frame small enough to evaluate by hand, repeated to fill all 41 slots."""

import math

import numpy as np
import pytest

from octant_cnn.io.kitti.objects import NO_BOX, Objects
from octant_cnn.metrics.kitti_ap import compute_average_precision

FRAME_COUNT = 80


def create_object(name="Car", *, left=0, width=100, height=50, **columns):
    box2d = np.array([left, 0, left + width, height])
    box = (1.5, 2, width / 25, (left + width / 2) / 25, 1.5, 20, 0)
    defaults = {"box": box, "alpha": 0, "truncation": 0, "occlusion": 0}
    return Objects.from_columns([name], box2d=box2d, **defaults | columns)


def evaluate_frames(labels, detections):
    return compute_average_precision(
        [Objects.join(labels)] * FRAME_COUNT, [Objects.join(detections)] * FRAME_COUNT
    )


def compute_car_ap(labels, detections, kind="3d", level="moderate"):
    return pytest.approx(evaluate_frames(labels, detections)["Car"][kind][level]["R40"])


def test_recall_points():
    one = compute_average_precision([create_object()], [create_object()])["Car"]["3d"]["easy"]
    assert one == pytest.approx({"R11": 100 / 11, "R40": 0})
    half = evaluate_frames([create_object(), create_object(left=500)], [create_object()])["Car"][
        "bev"
    ]["hard"]
    assert half == pytest.approx({"R11": 600 / 11, "R40": 50})


def test_only_false_positives_above_true_positives_lower_precision():
    assert (
        compute_car_ap(
            [create_object()], [create_object(score=0.5), create_object(left=500, score=0.9)]
        )
        == 50
    )
    assert (
        compute_car_ap(
            [create_object()], [create_object(score=0.5), create_object(left=500, score=0.1)]
        )
        == 100
    )
    assert compute_car_ap([create_object()], [create_object(), create_object()]) == 50


def test_overlap_must_be_strictly_above_the_threshold():
    assert compute_car_ap([create_object()], [create_object(width=70)], "2d") == 0
    assert compute_car_ap([create_object()], [create_object(width=71)], "2d") == 100
    pedestrian_results = evaluate_frames(
        [create_object("Pedestrian")], [create_object("Pedestrian", width=51)]
    )
    assert pedestrian_results["Pedestrian"]["3d"]["easy"]["R40"] == 100


@pytest.mark.parametrize(
    ("label", "counted"),
    [
        ({"height": 40, "truncation": 0.15}, [True, True, True]),
        ({"height": 25}, [False, True, True]),
        ({"height": 24.9}, [False, False, False]),
        ({"occlusion": 1, "truncation": 0.3}, [False, True, True]),
        ({"occlusion": 2}, [False, False, True]),
        ({"truncation": 0.51}, [False, False, False]),
    ],
)
def test_a_missed_label_costs_recall_at_its_difficulties(label, counted):
    levels = evaluate_frames(
        [create_object(), create_object(left=500, **label)], [create_object()]
    )["Car"]["3d"]
    assert [level["R40"] for level in levels.values()] == [50 if c else 100 for c in counted]


@pytest.mark.parametrize(
    ("label", "ap"), [({"name": "Van"}, 100), ({"occlusion": 3}, 100), ({"name": "Truck"}, 50)]
)
def test_neutral_labels_absorb_detections(label, ap):
    assert (
        compute_car_ap(
            [create_object(), create_object(left=500, **label)],
            [create_object(), create_object(left=500)],
        )
        == ap
    )


def test_dont_care_regions_apply_in_the_image_only():
    labels = [create_object(), create_object("DontCare", left=400, width=400, box=NO_BOX)]
    assert compute_car_ap(labels, [create_object(), create_object(left=500)], "2d") == 100
    assert compute_car_ap(labels, [create_object(), create_object(left=500)], "bev") == 50


def test_small_detection_of_any_class_can_match_a_label():
    assert (
        compute_car_ap(
            [create_object()],
            [create_object(score=0.5), create_object("Cyclist", height=20, score=0.9)],
        )
        == 0
    )
    assert (
        compute_car_ap(
            [create_object()],
            [create_object(score=0.5), create_object("Cyclist", height=20, score=0.1)],
        )
        == 100
    )
    assert (
        compute_car_ap([create_object()], [create_object(), create_object(left=500, height=20)])
        == 100
    )


def test_labels_are_matched_in_file_order():
    first, second = create_object(), create_object(left=20)
    between, only_for_first = create_object(left=5), create_object(left=-15)
    assert compute_car_ap([second, first], [between, only_for_first]) == 100
    assert compute_car_ap([first, second], [between, only_for_first]) == 25


def test_orientation_similarity():
    assert compute_car_ap([create_object()], [create_object(alpha=math.pi / 3)], "aos") == 75


def test_classes_and_overlaps_that_cannot_be_evaluated_are_omitted():
    assert evaluate_frames([create_object()], []) == {}
    actual = evaluate_frames(
        [create_object(), create_object("Cyclist")],
        [create_object(), create_object("Pedestrian", box=NO_BOX, alpha=-10)],
    )
    assert {name: list(kinds) for name, kinds in actual.items()} == {
        "Car": ["2d", "bev", "3d"],
        "Pedestrian": ["2d"],
    }


def test_detections_without_any_label_score_zero():
    assert compute_car_ap([], [create_object()]) == 0
