import os
import re
import shutil

import numpy as np
import psutil
import pytest

from octant_cnn.data.s3dis import rooms as s3dis_rooms
from octant_cnn.data.s3dis.datamodule import load_s3dis
from octant_cnn.errors import InputError
from tests.data import layouts

CLASSES = "ceiling floor wall beam column window door table chair sofa bookcase board clutter"


@pytest.fixture
def annotations(tmp_path):
    """The folder of the one room of a dataset in `tmp_path`."""
    directory = tmp_path / "Area_5/hallway_6/Annotations"
    layouts.write_lines(directory / "ceiling_1.txt", ["0 0 3 1 2 3", "1 0 3 4 5 6", "2 0 3 7 8 9"])
    return directory


def assert_holds_its_files(scene, root):
    tables = []
    for path in (root / scene.name / "Annotations").glob("*.txt"):
        table = np.loadtxt(path, ndmin=2)
        label = CLASSES.split().index(path.stem.split("_")[0])
        tables.append(np.column_stack([table, np.full(len(table), label)]))
    expected = np.concatenate(tables)
    expected[:, :3] -= expected[:, :3].min(axis=0)
    expected = expected.astype(np.float32)
    loaded = np.column_stack([scene.xyz, scene.channels, scene.labels])
    np.testing.assert_array_equal(loaded[np.lexsort(loaded.T)], expected[np.lexsort(expected.T)])
    np.testing.assert_array_equal(scene.extent, expected[:, :3].max(axis=0))
    inside = ((scene.xyz[:, :2] >= (0.5, 1)) & (scene.xyz[:, :2] < (1.5, 2))).all(axis=1)
    rows = np.concatenate(
        [np.arange(*run) for run in zip(*scene.get_block_ranges(2, 4, 4), strict=True)]
    )
    np.testing.assert_array_equal(rows, np.flatnonzero(inside))


def test_rooms_hold_their_files(tmp_path):
    root = tmp_path / "Stanford3dDataset_v1.2_Aligned_Version"
    written = layouts.write_s3dis_rooms(root, rooms_per_area=2, density=5)
    (root / "Area_1/Area_1_alignmentAngle.txt").write_text("room_1 90")
    for litter in ".DS_Store", "._wall_1.txt", "Icon":
        (root / "Area_1/room_1/Annotations" / litter).write_bytes(b"\x00\x05")
    dataset = load_s3dis(tmp_path)
    (root / "Area_1/room_1/Annotations/._wall_1.txt").unlink()
    assert dataset.class_names == CLASSES.split()
    assert dataset.description.startswith("Not the official S3DIS (aligned raw layout): 12 rooms")
    assert [scene.name for scenes in dataset.areas.values() for scene in scenes] == list(written)
    for area, scenes in dataset.areas.items():
        for scene in scenes:
            assert scene.name.startswith(f"Area_{area}/")
            assert_holds_its_files(scene, root)


def test_stairs_are_clutter(tmp_path, annotations):
    layouts.write_lines(annotations / "stairs_1.txt", ["9 0 0 1.000000 1.000000 1.000000"])
    assert load_s3dis(tmp_path).areas[5][0].labels.tolist() == [0, 0, 0, 12]


def test_known_malformed_lines_load_and_are_logged(tmp_path, annotations, caplog):
    path = annotations / "ceiling_1.txt"
    layouts.replace_line(path, 2, b"1 0 3 40\x0050 60")
    layouts.replace_line(path, 3, b"2 0 3 70.000000 80.000000 90.0\x100000")
    colors = load_s3dis(tmp_path).areas[5][0].channels
    assert colors.tolist() == [[1, 2, 3], [40, 50, 60], [70, 80, 90]]
    assert [m.partition(": stray")[0] for m in caplog.messages] == [
        f"{path}, line 2",
        f"{path}, line 3",
    ]


def test_cache_is_reused_until_a_file_changes(tmp_path, annotations, monkeypatch):
    first = load_s3dis(tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(s3dis_rooms, "read_table")
        assert load_s3dis(tmp_path).fingerprint == first.fingerprint
    (annotations / "ceiling_1.txt").rename(annotations / "floor_1.txt")
    second = load_s3dis(tmp_path)
    assert second.areas[5][0].labels.tolist() == [1, 1, 1]
    assert second.fingerprint != first.fingerprint


def test_fingerprint_ignores_the_path(tmp_path, annotations, tmp_path_factory):
    copy = shutil.copytree(tmp_path, tmp_path_factory.mktemp("copy") / "rooms")
    assert load_s3dis(copy).fingerprint == load_s3dis(tmp_path).fingerprint


@pytest.mark.skipif(os.name != "posix", reason="counts file descriptors")
def test_many_rooms_are_mapped_from_few_files(tmp_path):
    for room in range(60):
        path = tmp_path / f"Area_1/office_{room}/Annotations/wall_1.txt"
        layouts.write_lines(path, ["0 0 0 1 2 3"])
    before = psutil.Process().num_fds()
    rooms = load_s3dis(tmp_path).areas[1]
    assert psutil.Process().num_fds() - before < 10
    array = rooms[59].xyz
    while isinstance(array.base, np.ndarray):
        array = array.base
    assert isinstance(array, np.memmap)


@pytest.mark.parametrize(
    ("name", "lines", "cause"),
    [
        ("piano_1.txt", ["0 0 0 1 2 3"], ": unknown class 'piano'"),
        ("wall_1.txt", ["0 0 0 1 2 3", "0 nan 0 1 2 3"], ", line 2: NaN"),
        ("wall_1.txt", ["0 0 0 1 2 3", "0 0.1"], ", line 2: expected 6 values.*truncated"),
        ("wall_1.txt", ["0 0 0 1 2 3", "", "0 0 0 1 256 3"], ", line 3: colour .* outside"),
        ("wall_1.txt", [], ": is empty"),
    ],
)
def test_bad_object_file_is_named_and_loads_once_fixed(tmp_path, annotations, name, lines, cause):
    layouts.write_lines(annotations / name, lines)
    with pytest.raises(InputError, match=re.escape(str(annotations / name)) + cause):
        load_s3dis(tmp_path)
    (annotations / name).unlink()
    assert len(load_s3dis(tmp_path).areas[5][0]) == 3


@pytest.mark.parametrize(
    ("directory", "cause"), [("Area_5/office_1", "has no annotations"), ("Area_2", "has no rooms")]
)
def test_empty_directory_is_named(tmp_path, annotations, directory, cause):
    (tmp_path / directory).mkdir()
    with pytest.raises(InputError, match=f"{re.escape(str(tmp_path / directory))}: {cause}"):
        load_s3dis(tmp_path)


def test_missing_dataset_says_how_to_get_it(tmp_path):
    with pytest.raises(InputError, match=r"(?s)licence form.*Annotations.*dataset=demo"):
        load_s3dis(tmp_path / "absent")


def test_blocks_follow_the_numbers_of_their_files(tmp_path):
    written = layouts.write_s3dis_blocks(tmp_path / "indoor3d_sem_seg_hdf5_data")
    dataset = load_s3dis(tmp_path)
    for loaded, expected in zip(
        (dataset.channels, dataset.labels, dataset.area), written, strict=True
    ):
        np.testing.assert_array_equal(loaded, expected, strict=True)
    assert dataset.description.endswith("24 blocks of 64 points, scored by block")


def build_hdf5_editor(name, change):
    return lambda path: layouts.edit_hdf5(path, name, change)


def shrink_blocks(path):
    for name in "data", "label":
        layouts.edit_hdf5(path, name, lambda array: array[:, :8])


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("ply_data_all_1.h5", os.remove, "all_1.h5: is missing"),
        ("ply_data_all_2.h5", os.remove, "room_filelist.txt: names the rooms of 6 blocks"),
        (
            "ply_data_all_1.h5",
            build_hdf5_editor("label", lambda a: a[:, 1:]),
            "all_1.h5: the labels do not",
        ),
        (
            "ply_data_all_1.h5",
            build_hdf5_editor("label", lambda a: a * 0 + 13),
            "all_1.h5: label 13",
        ),
        ("ply_data_all_1.h5", build_hdf5_editor("data", lambda a: a * np.nan), "all_1.h5: NaN"),
        ("ply_data_all_1.h5", shrink_blocks, "all_1.h5: has blocks of 8 points"),
        ("room_filelist.txt", lambda p: layouts.replace_line(p, 1, b"WC_1"), "txt: .* 'WC_1'"),
    ],
)
def test_bad_blocks(tmp_path, name, corrupt, message):
    layouts.write_s3dis_blocks(tmp_path, blocks=6)
    corrupt(tmp_path / name)
    with pytest.raises(InputError, match=message):
        load_s3dis(tmp_path)


def test_real_rooms(real_data):
    dataset = load_s3dis(real_data / "s3dis")
    assert sum(map(len, dataset.areas.values())) == 31
    assert_holds_its_files(dataset.areas[5][0], real_data / "s3dis")
