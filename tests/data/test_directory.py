import os
import pickle
import shutil

import numpy as np
import pytest

from octant_cnn.data import DirectoryScanDataModule, DirectoryShapeDataModule, cache
from octant_cnn.data.directory.layout import find_layout
from octant_cnn.errors import InputError
from octant_cnn.metadata import AugmentationConfig
from tests.data.terrain import GROUND, ROOF, TREE, generate_terrain, write_las, write_tiles


def load_directory(root, kind=DirectoryScanDataModule, **options):
    datamodule = kind(root, points=128, **options)
    datamodule.setup()
    return datamodule


def sample_batch(datamodule, batch_size=16):
    return datamodule.build_training_batch(np.arange(batch_size), np.random.default_rng(0))


def get_test_labels(datamodule):
    return next(iter(datamodule.test_dataloader()))["label"].numpy()


@pytest.mark.parametrize(
    ("by_class", "files", "tested"),
    [
        (False, "a b c d e f README", "a f"),
        (False, "Training/x/a val/b TEST/c", "TEST/c"),
        (False, "train/a train/b", "train/b"),
        (True, "cup/a cup/b pot/a pot/b pot/c lone/a", "cup/b pot/c"),
        (True, "train/cup/a test/cup/b", "test/cup/b"),
        (True, "cup/train/a cup/test/b", "cup/test/b"),
    ],
)
def test_layouts(tmp_path, by_class, files, tested):
    for name in files.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.txt").touch()
    layout = find_layout(tmp_path, by_class=by_class)
    assert [m.path for m in layout.splits["test"]] == [
        tmp_path / f"{n}.txt" for n in tested.split()
    ]
    members = [member for split in layout.splits.values() for member in split]
    assert len(set(members)) == len(members) == len(files.replace("README", "").split())
    assert {member.category for member in members} <= ({"cup", "pot", "lone"} if by_class else {""})
    assert ("every fifth" in layout.rule) == ("test" not in files.lower())


def test_shape_outside_the_class_directories_is_reported(tmp_path, caplog):
    for name in ("train/cup/a.off", "train/cup/b.off", "test/c.off"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert [m.path.name for m in find_layout(tmp_path, by_class=True).splits["test"]] == ["b.off"]
    assert "in no class's directory: c.off" in caplog.text


def test_classes_channels_and_block_size_come_from_the_training_files(tmp_path):
    write_tiles(tmp_path, "train/a.laz", "train/b.laz")
    write_tiles(tmp_path, "test/c.laz", density=8)
    datamodule = load_directory(tmp_path)
    assert datamodule.info.class_codes == [GROUND, TREE, ROOF]
    assert datamodule.info.channels == ["intensity"]  # the return numbers are constant
    assert datamodule.info.partition.size == pytest.approx((128 / 2) ** 0.5, rel=0.15)
    intensity = np.concatenate([generate_terrain(seed)[1] for seed in (0, 1)])
    assert datamodule.info.partition.channel_scales == [
        pytest.approx((intensity.mean(), intensity.std()))
    ]
    counts = np.unique([generate_terrain(seed)[2] for seed in (0, 1)], return_counts=True)[1]
    assert datamodule.anchors.label_weights / datamodule.anchors.label_weights[0] == pytest.approx(
        (counts[0] / counts) ** 0.25
    )
    copy = pickle.loads(pickle.dumps(datamodule))
    np.testing.assert_array_equal(
        sample_batch(copy)["features"], sample_batch(datamodule)["features"]
    )


def test_classes_channels_and_block_size_can_be_set(tmp_path):
    write_tiles(tmp_path, "train/a.laz", "test/b.laz")
    classes = {TREE: "tall", ROOF: "tall", GROUND: "ground"}
    datamodule = load_directory(tmp_path, classes=classes, channels=[], block_size=6.3)
    assert (datamodule.info.class_names, datamodule.info.codes) == (["ground", "tall"], [2, 5])
    assert (datamodule.info.channels, datamodule.info.partition.size) == ([], 6.3)
    assert sample_batch(datamodule)["features"].shape == (16, 128, datamodule.info.feature_count)
    np.testing.assert_array_equal(get_test_labels(datamodule), generate_terrain(1)[2] != GROUND)


def test_unlabelled_points_are_inputs_with_zero_weight(tmp_path):
    write_tiles(tmp_path, "train/a.laz", "test/b.laz")
    datamodule = load_directory(tmp_path, unlabelled=ROOF)
    assert datamodule.info.class_names == ["2", "5"]
    batch = sample_batch(datamodule, 64)
    intensity, is_ignored = batch["features"][..., 0], batch["weight"] == 0
    assert intensity[is_ignored].mean() > intensity[~is_ignored].mean() + 1  # roofs are bright
    assert (~is_ignored).any(axis=1).all()


def test_normals_rotate_with_their_points(tmp_path):
    xyz = generate_terrain()[0] * [1, 1, 0]
    xyz[:, 2] = xyz[:, 0] - xyz[:, 0].min()
    table = np.column_stack(
        [xyz, np.tile([-(0.5**0.5), 0, 0.5**0.5], (len(xyz), 1)), generate_terrain()[2]]
    )
    for name in "ab":
        np.save(tmp_path / name, table)
    datamodule = load_directory(
        tmp_path, augment=AugmentationConfig(turn="any"), channels=["nx", "ny", "nz"]
    )
    batch = sample_batch(datamodule)
    assert np.abs((batch["xyz"] - batch["xyz"][:, :1]) * batch["features"][..., :3]).max() > 0.1
    along_normal = ((batch["xyz"] - batch["xyz"][:, :1]) * batch["features"][..., :3]).sum(axis=2)
    assert np.abs(along_normal).max() < 1e-4


@pytest.mark.parametrize(
    ("names", "options", "cause"),
    [
        ("a.laz", {}, "too few files"),
        ("test/a.laz", {}, "no files to train on"),
        ("a.laz b.laz", {"label_field": "kind"}, "a.laz: has no channel 'kind'"),
        ("a.laz b.laz", {"label_field": "intensity"}, "object ids"),
        ("a.laz b.laz", {"channels": ["red"]}, "has no channel 'red'"),
        ("a.laz b.laz", {"channels": ["Classification"]}, "holds the labels"),
        ("a.laz b.laz", {"classes": [GROUND]}, "two classes or more"),
        ("a.laz b.laz", {"classes": [30, 31]}, "no labelled point"),
        ("a.laz b.laz", {"classes": ["ground"]}, "expected label codes"),
        ("a.laz b.laz", {"block_size": 0.001}, "a.laz: spans 40 by 40 m"),
        ("a.laz b.laz", {"kind": DirectoryShapeDataModule}, "a directory of files for each class"),
    ],
)
def test_bad_directory_or_option_is_rejected(tmp_path, names, options, cause):
    write_tiles(tmp_path, *names.split())
    with pytest.raises(InputError, match=cause):
        load_directory(tmp_path, **options)


def test_rare_classes_are_oversampled(tmp_path):
    for name, count in (("train/cup", 16), ("train/pot", 1), ("test/cup", 1)):
        (tmp_path / name).mkdir(parents=True)
        for index in range(count):
            np.save(tmp_path / name / str(index), np.random.default_rng(index).random((50, 3)))
    datamodule = load_directory(tmp_path, DirectoryShapeDataModule)
    assert sample_batch(datamodule, datamodule.info.training_sample_count)[
        "label"
    ].mean() == pytest.approx(1 / 5, abs=0.02)


def test_a_copy_of_a_training_file_is_no_test_file(tmp_path):
    original, expected = write_tiles(tmp_path, "train/a.laz", "test/b.laz", side=20)
    shutil.copy(original, tmp_path / "test/c.laz")
    assert load_directory(tmp_path).files["test"] == [expected]
    expected.unlink()
    assert "the test scores are training scores" in load_directory(tmp_path).info.description


@pytest.mark.parametrize("resolution", [0, 60], ids=["memoised", "recent"])
def test_changed_data_of_equal_size_and_time_is_read_again(tmp_path, monkeypatch, resolution):
    monkeypatch.setattr(cache, "_TIMESTAMP_RESOLUTION", resolution)
    path, _ = write_tiles(tmp_path, "train/a.las", "test/b.las")
    before, status = load_directory(tmp_path), path.stat()
    if not resolution:
        with monkeypatch.context() as patch:
            patch.delattr(cache, "hash_file")
            assert load_directory(tmp_path).info.fingerprint == before.info.fingerprint
    xyz, intensity, codes = generate_terrain()
    write_las(path, xyz, intensity, np.where(codes == TREE, 4, codes))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    after = load_directory(tmp_path)
    assert after.info.fingerprint != before.info.fingerprint
    assert (after.info.codes, after.info.test_only_class_names) == ([2, 4, 6], ["5"])


def test_noise_is_excluded_unless_listed(tmp_path):
    for seed, name in enumerate(["train/a.las", "test/b.las"]):
        xyz, intensity, codes = generate_terrain(seed)
        write_las(tmp_path / name, xyz, intensity, np.where(codes == ROOF, 7, codes))
    datamodule = load_directory(tmp_path)
    assert datamodule.evaluation_class_names == ["2", "5"]
    assert len(datamodule.scenes[0]) == np.sum(generate_terrain()[2] != ROOF)
    np.testing.assert_array_equal(get_test_labels(datamodule) == -1, codes == ROOF)
    listed = load_directory(tmp_path, classes=[2, 5, 7])
    np.testing.assert_array_equal(get_test_labels(listed) == 2, codes == ROOF)


def test_ambiguous_fourth_column_is_rejected(tmp_path):
    for seed, name in enumerate("ab"):
        xyz, intensity, codes = generate_terrain(seed)
        np.savetxt(tmp_path / f"{name}.txt", np.column_stack([xyz, intensity % 4]))
    with pytest.raises(InputError, match=r"dataset\.columns="):
        load_directory(tmp_path)
    for offset in (0, 10):  # the cache follows the label files too
        for name in "ab":
            np.savetxt(tmp_path / f"{name}.labels", codes + offset, "%d")
        assert load_directory(tmp_path).info.codes == [2 + offset, 5 + offset, 6 + offset]
