import math
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from octant_cnn.errors import InputError
from octant_cnn.io.kitti.directories import (
    KittiDirectory,
    read_detections,
    read_split,
    write_results,
)
from octant_cnn.io.kitti.objects import Objects, read_detection_list, read_labels, read_results
from octant_cnn.io.kitti.sensors import read_calibration, read_scan

LABEL = "Car 0.25 1 -1.5 10 20 110 70 1.5 1.6 3.9 2 1.7 20 -1.4"
P2 = "P2: 700 0 600 35 0 700 180 0 0 0 1 0"
RECTIFY = "R0_rect: 0 0 1 0 1 0 -1 0 0"
TO_CAMERA = "Tr_velo_to_cam: 0 -1 0 1 0 0 -1 2 1 0 0 3"


@pytest.fixture
def write(tmp_path):
    def write(*lines, name="000007.txt"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join(lines), encoding="utf-8")
        return path

    return write


def test_label_fields_are_parsed_into_columns(write):
    labels = read_labels(write("\ufeff" + LABEL.lower() + "\r", "", LABEL.replace("Car", "Bus\t")))
    assert labels.types.tolist() == ["Car", "Bus"]
    assert (labels.truncation[0], labels.occlusion[0], labels.alpha[0]) == (0.25, 1, -1.5)
    assert labels.box2d[1].tolist() == [10, 20, 110, 70]
    assert labels.box[1].tolist() == [1.5, 1.6, 3.9, 2, 1.7, 20, -1.4]


@pytest.mark.parametrize(
    ("read", "line", "message"),
    [
        (read_labels, LABEL + " 0.9", "expected 15 fields.*got 16"),
        (read_labels, LABEL.replace("3.9", "3,9"), "expected a finite number.*'3,9'"),
        (read_labels, LABEL.replace("Car", "0"), "expected a type"),
        (read_results, LABEL, "expected 16 fields.*score.*got 15"),
        (read_results, LABEL + " nan", "expected a finite number"),
        (read_detection_list, "a.png 2 0.9 1 2 3", "expected 7 fields.*got 6"),
        (read_detection_list, "a.png 2 1 1 2 3 4 5", "expected 7 fields.*got 8"),
        (read_detection_list, "a.png 0 0.9 1 2 3 4", "expected class 1"),
        (read_detection_list, "a.png 2 0.9 500 170 40 30", "expected left, top, right, bottom"),
        (read_calibration, P2 + " 1", "P2 needs 12 numbers, got 13"),
        (read_calibration, "R0_rect:" + " 0" * 9, "R0_rect is singular"),
        (read_calibration, f"{RECTIFY}", "the calibration ends without P2"),
    ],
)
def test_malformed_line_error_names_file_and_line(write, read, line, message):
    with pytest.raises(InputError, match=f"000007.txt, line 2: {message}"):
        read(write("", line))


def test_results_round_trip(tmp_path, write):
    results = read_results(write(LABEL + " 0.99999994", LABEL + " 1.5e-09"))
    write_results(tmp_path / "out", "a", results)
    write_results(tmp_path / "out", "b", Objects.from_rows())
    np.testing.assert_array_equal(read_results(tmp_path / "out/a.txt").values, results.values)
    assert (tmp_path / "out/b.txt").read_text() == ""


def test_calibration_rectifies_after_camera_transform(write):
    calibration = read_calibration(write("P0: 1", P2, "", RECTIFY, TO_CAMERA))
    assert calibration.to_camera(np.array([10.0, 5, 1])).tolist() == [13, 1, 4]
    column, row = calibration.to_pixels(np.array([4.0, 1, 20]))
    assert (column, row) == pytest.approx((741.75, 215))
    assert calibration.compute_view_angle(column) == pytest.approx(math.atan2(4, 20))


@pytest.mark.parametrize(("size", "point"), [(40, 3), (0, 1)])
def test_truncated_scan_error_names_file_and_point(tmp_path, size, point):
    (tmp_path / "scan.bin").write_bytes(bytes(size))
    with pytest.raises(InputError, match=f"scan.bin, point {point}: the scan is truncated"):
        read_scan(tmp_path / "scan.bin")


def test_non_finite_points_are_dropped(tmp_path):
    np.array([[1, 2, 3, np.nan], [4, 5, 6, 0.5]], "<f4").tofile(tmp_path / "scan.bin")
    assert read_scan(tmp_path / "scan.bin").tolist() == [[4, 5, 6, 0.5]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["000007", "000008"], r"line 2: frame '000008' has no .*labels.000008\.txt"),
        (["000007", "000007"], "line 2: frame 000007 is listed twice"),
        ([""], "lists no frame"),
    ],
)
def test_invalid_split_error_names_the_file(write, lines, message):
    labels = write(LABEL, name="labels/000007.txt").parent
    with pytest.raises(InputError, match=f"val.txt.*{message}"):
        read_split(write(*lines, name="val.txt"), {labels: ".txt"})


def test_detection_list_and_result_directory_read_equally(write):
    listed = write(
        r"C:\my data\000007.png 1 0.5 1 2 3 4", "x/000007.png 2 0.25 5 6 7 8", name="list.txt"
    )
    no_box = "-1 -1 -1 -1000 -1000 -1000 -10"
    lines = f"pedestrian -1 -1 -10 1 2 3 4 {no_box} 0.5", f"Car -1 -1 -10 5 6 7 8 {no_box} 0.25"
    directory = write(*lines, name="data/000007.txt").parents[1]
    for source in (listed, directory):
        absent, detections = read_detections(source, ["000001", "000007"])
        assert len(absent) == 0
        assert detections.types.tolist() == ["Pedestrian", "Car"]
        assert detections.box2d.tolist() == [[1, 2, 3, 4], [5, 6, 7, 8]]
        assert detections.score.tolist() == [0.5, 0.25]
        with pytest.raises(InputError, match=r"no 2D detections for any.*covers 000007"):
            read_detections(source, ["000001"])


def test_other_detector_conventions_log_warnings(write):
    line = LABEL.replace("Car", "person").replace("10 20 110 70", "500 170 40 30")
    directory = write(f"{line} 0.9", f"{LABEL} 0.9").parent
    with mock.patch("octant_cnn.io.kitti.directories.log") as log:
        read_detections(directory, ["000007"])
    types, boxes = (call.args[0] for call in log.warning.call_args_list)
    assert "types that KITTI lacks (person)" in types
    assert "1 of 2 2D boxes end before they begin" in boxes


def test_image_size_comes_from_the_image_or_else_the_focal_length(tmp_path, write):
    directory = KittiDirectory(tmp_path)
    unknown_camera = read_calibration(write(P2, RECTIFY, TO_CAMERA))
    kitti_camera = read_calibration(write(P2.replace("700", "718.856"), RECTIFY, TO_CAMERA))
    assert directory.get_image_size("a", kitti_camera) == (1241, 376)
    assert directory.get_image_size("a", unknown_camera) == (math.inf, math.inf)
    directory.get_image_path("a").parent.mkdir()
    Image.new("L", (30, 20)).save(directory.get_image_path("a"))
    assert directory.get_image_size("a", kitti_camera) == (30, 20)
