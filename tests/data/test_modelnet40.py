import re
import shutil

import numpy as np
import pytest

from octant_cnn.data import modelnet40, parallel
from octant_cnn.data.modelnet40 import load_modelnet40
from octant_cnn.errors import InputError
from tests.data import layouts
from tests.data.shape_checks import assert_same_shapes


@pytest.mark.parametrize("write", [layouts.write_modelnet_hdf5, layouts.write_modelnet_resampled])
@pytest.mark.parametrize("subdirectory", ["", "release [1]"])
def test_points_load_in_order_with_z_up(tmp_path, write, subdirectory):
    written = write(tmp_path / subdirectory)
    dataset = load_modelnet40(tmp_path)
    assert dataset.category_names == layouts.MODELNET_CLASSES
    assert_same_shapes(dataset.train, written["train"])
    assert_same_shapes(dataset.test, written["test"])
    assert dataset.description.startswith("Not the official ModelNet40")
    assert dataset.description.endswith("3 classes, 6 train, 3 test shapes of 64 points")


def test_long_text_shapes_keep_their_first_points(tmp_path):
    written = layouts.write_modelnet_resampled(tmp_path, train=1, test=1, points=2100)
    first = [shape._replace(xyz=shape.xyz[:2048]) for shape in written["train"]]
    assert_same_shapes(load_modelnet40(tmp_path).train, first)


def test_meshes_keep_their_axes_and_sample_alike_in_processes(tmp_path, monkeypatch):
    layouts.write_modelnet_off(tmp_path / "a")
    (tmp_path / "a/bed/train/._bed_0001.off").write_bytes(b"\x00\x05")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    dataset = load_modelnet40(tmp_path / "a")
    assert dataset.category_names == layouts.MODELNET_CLASSES
    assert dataset.train.category.tolist() == [0, 0, 1, 1, 2, 2]
    clouds = dataset.train.xyz.reshape(6, 2048, 3)
    np.testing.assert_array_equal(np.ptp(clouds, axis=1).argmax(axis=1), dataset.train.category)
    np.testing.assert_allclose(np.linalg.norm(clouds, axis=2).max(axis=1), 1, rtol=1e-6)

    monkeypatch.setattr(parallel, "MAX_ITEMS_FOR_THREADS", 3)
    monkeypatch.setattr(parallel, "MAX_WORKERS", 1)
    np.testing.assert_array_equal(load_modelnet40(tmp_path / "b").train.xyz, dataset.train.xyz)


def test_text_is_converted_once_and_again_when_it_changes(tmp_path, monkeypatch):
    layouts.write_modelnet_resampled(tmp_path)
    files = sorted(tmp_path.rglob("*"))
    load_modelnet40(tmp_path)
    assert sorted(tmp_path.rglob("*")) == files
    with monkeypatch.context() as patch:
        patch.delattr(modelnet40, "read_table")
        load_modelnet40(tmp_path)
    written = layouts.write_modelnet_resampled(tmp_path, points=32)
    assert_same_shapes(load_modelnet40(tmp_path).test, written["test"])


def test_fastest_release_is_preferred_and_two_copies_are_rejected(tmp_path):
    layouts.write_modelnet_off(tmp_path / "a")
    layouts.write_modelnet_hdf5(tmp_path / "b")
    assert "HDF5" in load_modelnet40(tmp_path).description
    layouts.write_modelnet_hdf5(tmp_path / "c")
    with pytest.raises(InputError, match=r"several copies \(b, c\)"):
        load_modelnet40(tmp_path)


def remove(path):
    path.unlink()


def truncate_to_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def build_hdf5_editor(name, change):
    return lambda path: layouts.edit_hdf5(path, name, change)


@pytest.mark.parametrize(
    ("name", "corrupt", "cause"),
    [
        ("ply_data_train1.h5", remove, "is missing"),
        ("ply_data_train1.h5", truncate_to_half, "is truncated"),
        (
            "ply_data_test0.h5",
            build_hdf5_editor("data", lambda a: a * [[[1]], [[np.nan]], [[1]]]),
            "NaN.* 1",
        ),
        ("ply_data_test0.h5", build_hdf5_editor("data", lambda a: a[..., :2]), "'data' has shape"),
        (
            "ply_data_test0.h5",
            build_hdf5_editor("label", lambda a: a + 1),
            "label 3 .* cloud 2 is out of range",
        ),
        (
            "ply_data_test0.h5",
            build_hdf5_editor("label", lambda a: a[1:]),
            "the labels do not match",
        ),
        ("ply_data_test0.h5", lambda path: layouts.write_hdf5(path, x=[1]), "has no array 'data'"),
        ("shape_names.txt", remove, "cannot be read"),
        ("train_files.txt", remove, "cannot be read"),
    ],
)
def test_bad_hdf5_release(tmp_path, name, corrupt, cause):
    layouts.write_modelnet_hdf5(tmp_path)
    corrupt(tmp_path / name)
    with pytest.raises(InputError, match=f"{re.escape(name)}: {cause}"):
        load_modelnet40(tmp_path)


@pytest.mark.parametrize(
    ("name", "corrupt", "cause"),
    [
        ("vase/vase_0003.txt", remove, "is missing"),
        ("vase/vase_0003.txt", lambda p: layouts.replace_line(p, 64, b""), "is truncated, with 63"),
        ("vase/vase_0003.txt", lambda p: layouts.replace_line(p, 5, b"nan,0,0,0,1,0"), "5: NaN"),
        ("modelnet40_test.txt", lambda p: layouts.replace_line(p, 1, b"cow_0001"), "'cow_0001'"),
    ],
)
def test_bad_text_release(tmp_path, name, corrupt, cause):
    layouts.write_modelnet_resampled(tmp_path)
    corrupt(path := tmp_path / name)
    with pytest.raises(InputError, match=f"{re.escape(path.name)}.*{cause}"):
        load_modelnet40(tmp_path)


def test_meshes_without_a_test_split(tmp_path):
    layouts.write_modelnet_off(tmp_path, test=0)
    with pytest.raises(InputError, match="has no meshes in <class>/test"):
        load_modelnet40(tmp_path)


def test_real_text_release_has_z_up(real_data):
    dataset = load_modelnet40(real_data / "formats/modelnet40_normal_resampled")
    assert [dataset.category_names[c] for c in dataset.train.category] == ["airplane", "bed"]
    assert np.ptp(dataset.train.xyz[dataset.train.get_point_slice(0)], axis=0).argmin() == 2
