import json

import numpy as np
import pytest

from octant_cnn.data import DirectoryShapeDataModule
from octant_cnn.errors import InputError
from tests.data.layouts import write_hdf5


def write_stack(path, labels, seed, channel_count=3):
    """A shape of class k is a box that is long along axis k."""
    path.parent.mkdir(parents=True, exist_ok=True)
    data = np.random.default_rng(seed).random((len(labels), 50, channel_count))
    data[np.arange(len(labels)), :, np.ravel(labels)] *= 10
    write_hdf5(path, data=data, label=np.array(labels))


@pytest.mark.parametrize(
    "names", [("train/a.h5", "test/a.h5"), ("ply_data_train0.h5", "Testing_set.hdf5")]
)
def test_each_stacked_shape_keeps_its_label_and_split(tmp_path, names):
    write_stack(tmp_path / names[0], [0, 2, 2, 0, 2], seed=0)
    write_stack(tmp_path / names[1], [[2], [0], [2]], seed=1, channel_count=6)
    datamodule = DirectoryShapeDataModule(tmp_path)
    assert datamodule.info.class_names == ["0", "2"]
    assert "5 train, 3 test" in datamodule.info.description
    (batch,) = datamodule.test_dataloader()
    long_axes = batch["xyz"].std(dim=1).argmax(dim=1)
    assert long_axes.tolist() == (2 * batch["label"]).tolist() == [0, 2, 2]


@pytest.mark.usefixtures("no_figures")
def test_one_stack_is_split_and_evaluated_without_its_training_shapes(tmp_path, command):
    write_stack(tmp_path / "data/shapes.h5", [0, 1] * 10, seed=0)
    arguments = ("dataset=folder", f"dataset.root={tmp_path}/data", "budget=smoke")
    assert command("octant-train", *arguments, f"output_dir={tmp_path}/run").returncode == 0
    command("octant-eval", f"checkpoint={tmp_path}/run/model.pt", f"output_dir={tmp_path}/eval")
    for name in ("run", "eval"):
        assert np.sum(json.loads((tmp_path / name / "confusion.json").read_text())["matrix"]) == 4


def test_stack_of_unclear_split_is_rejected(tmp_path):
    write_stack(tmp_path / "train.h5", [0, 1], seed=0)
    write_stack(tmp_path / "latest.h5", [0, 1], seed=1)
    with pytest.raises(InputError, match=r"latest\.h5: its split is unclear"):
        DirectoryShapeDataModule(tmp_path).setup()


@pytest.mark.parametrize("storage", ["columns of data", "own array"])
def test_stacked_normals_are_channels(tmp_path, storage):
    xyz, labels = np.random.default_rng(0).random((4, 50, 3)), np.array([0, 1, 0, 1])
    normals = np.eye(3)[labels, None].repeat(50, axis=1)
    arrays = {"data": xyz, "normal": normals}
    if storage == "columns of data":
        arrays = {"data": np.dstack([xyz, normals])}
    write_hdf5(tmp_path / "shapes.h5", **arrays, label=labels)
    (batch,) = DirectoryShapeDataModule(tmp_path, channels=["nx", "ny", "nz"]).test_dataloader()
    for features, expected in zip(batch["features"], [[1, 0, 0], [0, 1, 0]], strict=True):
        assert features.unique(dim=0).tolist() == [expected]


def test_columns_name_the_channels_of_a_stack(tmp_path):
    data = np.random.default_rng(0).random((4, 50, 5))
    data[..., 4] = np.array([10, 30, 40, np.nan])[:, None]
    write_hdf5(tmp_path / "shapes.h5", data=data, label=np.array([0, 1, 0, 1]))
    with pytest.raises(InputError, match="has no channel 'range'"):
        DirectoryShapeDataModule(tmp_path, channels="range").setup()
    datamodule = DirectoryShapeDataModule(tmp_path, columns="x,y,z,time,range", channels="range")
    (batch,) = datamodule.test_dataloader()
    # The training values have a mean of 20 and a standard deviation of 10.
    assert [features.unique().item() for features in batch["features"]] == pytest.approx(
        [2, 0], abs=0.1
    )


def test_channels_first_stack_is_rejected(tmp_path):
    data = np.random.default_rng(0).random((4, 3, 128))
    write_hdf5(tmp_path / "shapes.h5", data=data, label=np.array([0, 1, 0, 1]))
    with pytest.raises(InputError, match=r"shapes\.h5: has shape \(4, 3, 128\); transpose"):
        DirectoryShapeDataModule(tmp_path).setup()


def test_a_listed_class_without_files_is_named(tmp_path, caplog):
    write_stack(tmp_path / "shapes.h5", [0, 1] * 5, seed=0)
    DirectoryShapeDataModule(tmp_path, classes=["0", "1", "chiar"]).setup()
    assert "has no files of chiar" in caplog.text
