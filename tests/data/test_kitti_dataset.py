import shutil

import numpy as np
import pytest

from octant_cnn.data import array_cache
from octant_cnn.data.kitti.dataset import load_kitti
from octant_cnn.data.synthetic.kitti import generate_kitti
from octant_cnn.errors import InputError, RunError
from octant_cnn.io.kitti.directories import KittiDirectory, read_detections
from octant_cnn.io.kitti.objects import Objects, read_results
from octant_cnn.preprocessing.center_view import build_frustum_batch, to_results
from octant_cnn.preprocessing.frustum_extraction import (
    extract_detection_frustums,
    extract_label_frustums,
)


@pytest.fixture(scope="module")
def demo():
    return load_kitti(generate_kitti(12, 24, seed=0))


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(generate_kitti(2, 3, seed=1), tmp_path / "kitti")


@pytest.fixture
def directory(tmp_path):
    """One frame, whose camera shows (x, y, 10) at pixel (500 + 10 x, 200 + 10 y)."""
    directory = KittiDirectory(tmp_path)
    for path in (
        directory.get_scan_path("a"),
        directory.get_calibration_path("a"),
        directory.get_label_path("a"),
    ):
        path.parent.mkdir()
    directory.get_calibration_path("a").write_text(
        "P2: 100 0 500 0 0 100 200 0 0 0 1 0\nR0_rect: 1 0 0 0 1 0 0 0 1\n"
        "Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0"
    )
    in_car = [(10, 0, 10), (10.5, 0.5, 9.5), (9, -0.5, 11)]
    beside_car = [(11, 0, 11), (10, 1.5, 10), (8, -2, 10)]
    outside_frustum = [(12, 0, 10), (10, 2, 10), (1.5, 0, 1.5), (-10, 0, -10)]
    x, y, z = np.transpose(in_car + beside_car + outside_frustum)
    np.column_stack([z, -x, -y, np.arange(10) / 16]).astype("<f4").tofile(
        directory.get_scan_path("a")
    )
    box = "2 1 4 10 1 10 0.785"
    directory.get_label_path("a").write_text(
        f"Van 0 0 0 580 180 620 220 {box}\n"
        f"Car 0 0 0 580 180 620 220 {box}\n"
        f"Car 0 0 0 580 190 620 214 {box}\n"
        "Car 0 0 0 580 180 620 220 2 1 4 30 1 30 0\n"
    )
    return directory


def test_label_frustum_has_the_points_behind_its_box_and_their_mask(directory):
    frustums = extract_label_frustums(directory, "a")
    assert frustums.objects.types.tolist() == ["Car"]
    assert frustums.view_angle == pytest.approx([np.pi / 4])
    point = frustums.points[:, 3] * 16
    assert sorted(point) == [0, 1, 2, 3, 4, 5]
    assert sorted(point[frustums.mask]) == [0, 1, 2]
    batch = build_frustum_batch(frustums, [0], 64)
    np.testing.assert_allclose(batch["center"], [[0, 0, 200**0.5]], atol=1e-5)
    assert batch["size"].tolist() == [[4, 1, 2]]
    assert batch["heading"] == pytest.approx([0], abs=1e-3)


def test_a_detection_needs_25_pixels_and_5_points(directory):
    boxes = np.array([[580, 195, 620, 220], [580, 195, 620, 219.9], [585, 195, 620, 220]])
    frustums = extract_detection_frustums(
        directory, "a", Objects.from_columns(["Cyclist"] * 3, box2d=boxes)
    )
    assert frustums.objects.box2d.tolist() == [[580, 195, 620, 220]]
    batch = build_frustum_batch(frustums, [0], 8)
    assert batch.keys() == {"points", "class_index"}
    assert batch["class_index"].tolist() == [2]


def test_jitter_moves_and_scales_by_up_to_a_tenth(directory):
    objects = extract_label_frustums(directory, "a", jittered_copies=300).objects
    box2d = objects.box2d[objects.pixel_height > 30]
    changes = np.hstack([box2d[:, :2] + box2d[:, 2:], box2d[:, 2:] - box2d[:, :2]])
    changes = changes / [2, 2, 1, 1] - [600, 200, 40, 40]
    assert len(changes) == 300
    assert abs(changes).max(axis=0) == pytest.approx([3.9] * 4, abs=0.1)
    assert abs(np.corrcoef(changes.T) - np.eye(4)).max() < 0.2


def test_training_flips_and_shifts_points_and_box_together(demo):
    indices = np.tile(np.arange(len(demo.validation)), 4)
    plain = build_frustum_batch(demo.validation, indices, 32)
    batch = build_frustum_batch(demo.validation, indices, 32, np.random.default_rng(0))
    x, y, z = np.moveaxis(batch["points"][..., :3] - batch["center"][:, None], -1, 0)
    cos, sin = np.cos(batch["heading"])[:, None], np.sin(batch["heading"])[:, None]
    local = np.stack([x * cos - z * sin, x * sin + z * cos, y], axis=-1)
    outside_by = (abs(local) - batch["size"][:, None] / 2).max(axis=-1)
    clear = abs(outside_by) > 1e-4
    np.testing.assert_array_equal(batch["mask"][clear], outside_by[clear] < 0)

    assert 0.4 < np.mean(batch["center"][:, 0] == -plain["center"][:, 0]) < 0.6
    shift = batch["center"][:, 2] / plain["center"][:, 2] - 1
    assert (shift.mean(), shift.std()) == pytest.approx((0, 0.05), abs=0.008)


def test_prediction_sampling_depends_only_on_the_frustum(root):
    data = load_kitti(root)
    whole = build_frustum_batch(data.test, np.arange(len(data.test))[::-1], 16)["points"][::-1]
    shutil.rmtree(root / "training" / "label_2")
    frame = data.test.frames[1]
    scan = np.fromfile(data.directory.get_scan_path(frame), "<f4").reshape(-1, 4)
    np.random.default_rng(0).permutation(scan).tofile(data.directory.get_scan_path(frame))
    detections = root / "rgb_detections" / "rgb_detection_val.txt"
    alone = extract_detection_frustums(
        KittiDirectory.find(root), frame, *read_detections(detections, [frame])
    )
    assert len(alone) > 1
    batch = build_frustum_batch(alone, alone.get_frustum_indices(0), 16)["points"]
    np.testing.assert_array_equal(batch, whole[data.test.get_frustum_indices(1)])


def test_frames_without_frustums_keep_their_index(root):
    (root / "training" / "label_2" / "000003.txt").write_text("")
    (root / "rgb_detections" / "rgb_detection_val.txt").write_text("000002.png 2 0.5 0 0 9 30")
    data = load_kitti(root)
    assert data.validation.frames == data.test.frames == ["000002", "000003", "000004"]
    assert [len(data.validation.get_frustum_indices(f)) > 0 for f in range(3)] == [
        True,
        False,
        True,
    ]
    assert len(data.test) == 0
    for frustums in (data.validation, data.test):
        none = frustums.get_frustum_indices(1)
        assert build_frustum_batch(frustums, none, 8)["points"].shape == (0, 8, 4)
        assert len(to_results(frustums, none, np.empty((0, 3)), np.empty((0, 3)), np.empty(0))) == 0


def test_cache_is_memory_mapped_and_keyed_on_content(root, tmp_path, monkeypatch):
    first = load_kitti(root)
    assert not first.train.points.flags.owndata
    assert not first.train.points.flags.writeable
    with monkeypatch.context() as patch:
        patch.delattr(array_cache, "_write")
        assert load_kitti(root).fingerprint == first.fingerprint
    assert load_kitti(shutil.copytree(root, tmp_path / "moved")).fingerprint == first.fingerprint
    with first.directory.get_label_path("000004").open("a") as labels:
        labels.write("Van 0 0 0 1 2 3 4 1 1 1 0 0 9 0\n")
    assert load_kitti(root).fingerprint != first.fingerprint


def test_description_states_partial_or_generated_data(root):
    assert load_kitti(root).description.startswith("Generated street scenes, not KITTI: 2 train")
    (root / "GENERATED.txt").unlink()
    shutil.copy(root / "ImageSets/train.txt", root / "ImageSets/val.txt")
    data = load_kitti(root, label_boxes=True)
    for note in ["KITTI, partial", "2 val frames are also trained on", "not comparable"]:
        assert note in data.description
    assert data.test is data.validation


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("training/velodyne/000001.bin", "cut short", r"000001\.bin, point 1: .* truncated"),
        ("training/calib/000003.txt", "P0: 1", r"000003\.txt, line 1: .* without P2"),
        ("training/label_2/000000.txt", "\nCar 1", r"000000\.txt, line 2: expected 15 fields"),
        ("training/velodyne/000003.bin", None, r"val\.txt, line 2: frame '000003' has no"),
        ("training/velodyne", None, "expected KITTI's training/velodyne"),
        ("ImageSets/train.txt", None, r"train\.txt: expected a split"),
        ("rgb_detections", None, "expected 2D detections"),
    ],
)
def test_corrupt_file_is_named(root, path, content, message):
    (root / path).rename(root / "set aside")
    if content:
        (root / path).write_text(content)
    with pytest.raises(InputError, match=message):
        load_kitti(root)


def test_invalid_boxes_never_reach_a_result_file(demo):
    center, size, heading = np.array([[0.0, 1, 9]]), np.array([[-1.0, 2, 1]]), np.array([9.0])
    results = to_results(demo.test, np.array([3]), center, size, heading)
    assert results.box[0, :3].tolist() == [1, 2, 0.01]
    assert abs(results.box[0, 6]) <= np.pi
    assert results.alpha == pytest.approx([9 - 2 * np.pi])
    assert results.score == demo.test.objects.score[3]
    with pytest.raises(RunError, match="not finite"):
        to_results(demo.test, np.array([3]), center * np.nan, size, heading)


def test_generated_scenes_are_seeded_and_hold_every_kind_of_label(demo):
    labels = Objects.join([demo.read_frame_labels(frame) for frame in demo.directory.list_frames()])
    assert set(labels.types) == {"Car", "Van", "Pedestrian", "Cyclist", "DontCare"}
    assert set(labels.occlusion) == {-1, 0, 1, 2, 3}
    assert 0.3 < demo.train.mask.mean() < 0.8
    assert demo.directory.get_image_path(demo.test.frames[0]).is_file()
    same, other = (KittiDirectory.find(generate_kitti(2, 3, seed)) for seed in (0, 1))
    first_val_scan = demo.directory.get_scan_path("000012").read_bytes()
    assert (
        same.get_scan_path("000002").read_bytes()
        == first_val_scan
        != other.get_scan_path("000002").read_bytes()
    )


def test_real_detections_are_filtered_as_in_the_original_pipeline(real_data):
    test = load_kitti(real_data / "kitti").test
    theirs = real_data / "kitti_eval" / "full_val" / "detections"
    for number, frame in enumerate(test.frames):
        expected = read_results(theirs / f"{frame}.txt")
        ours = test.objects.select(test.get_frustum_indices(number))
        assert ours.types.tolist() == expected.types.tolist()
        np.testing.assert_array_equal(ours.box2d, expected.box2d)
