"""Normals and other channels of shapes, and a directory of shapes with parts."""

import json

import numpy as np
import pytest
import torch

import octant_cnn
from octant_cnn.data import DirectoryPartDataModule, DirectoryShapeDataModule, ModelNet40DataModule
from octant_cnn.errors import InputError
from octant_cnn.inference.shapes import classify_shapes
from octant_cnn.metadata import AugmentationConfig, Preprocessing
from tests.cli.trained import train_model
from tests.data.layouts import write_modelnet_hdf5, write_modelnet_resampled

CHANNELS = ["intensity", "normal_x", "normal_y", "normal_z"]


def write_plane(path, rng, intensity, labels=(1, 2)):
    """A flat shape with its normal. Its two parts differ only in their intensity."""
    basis = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    part = rng.integers(2, size=150)
    xyz, normals = rng.random((150, 2)) @ basis[:2], np.tile(5 * basis[2], (150, 1))
    rows = np.column_stack([xyz, normals, intensity + 300 * part]).round(6).tolist()
    lines = [
        ",".join(map(str, [*row, labels[index]])) for row, index in zip(rows, part, strict=True)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(["x,y,z,nx,ny,nz,intensity,label", *lines]))
    return np.array(labels)[part]


@pytest.fixture
def root(tmp_path):
    rng = np.random.default_rng(0)
    for split, count in ("train", 4), ("test", 2):
        for index in range(count):
            write_plane(tmp_path / f"data/{split}/dark/{index}.csv", rng, 1000)
            write_plane(tmp_path / f"data/{split}/light/{index}.csv", rng, 1600, (2, 7))
    return tmp_path / "data"


def assert_perpendicular(xyz, normals):
    assert ((xyz - xyz[:, :1]) * normals).sum(dim=2).abs().max() < 1e-4
    torch.testing.assert_close(normals.norm(dim=2), torch.ones(normals.shape[:2]))


def test_normals_stay_perpendicular_under_augmentation_and_voting(root):
    augment = AugmentationConfig(
        turn="any", mirror=True, tilt=0.5, scale=(0.5, 2), scale_axes_apart=True, shift=0.1
    )
    channels = ["intensity", "nx", "ny", "nz"]
    datamodule = DirectoryShapeDataModule(root, channels=channels, augment=augment, points=64)
    batch = next(iter(datamodule.train_dataloader()))
    assert_perpendicular(batch["xyz"], batch["features"][..., 1:])
    assert batch["features"][..., 0].abs().max() < 2

    class Network(torch.nn.Linear):
        def forward(self, xyz, features):
            assert_perpendicular(xyz, features[..., 1:])
            return features[:, 0, 1:3]

    (batch,) = datamodule.test_dataloader()
    shapes = torch.cat([batch["xyz"], batch["features"]], dim=2).numpy()
    voting = Preprocessing(points=64, votes=4, vote_turns=True)
    probabilities = classify_shapes(Network(1, 1), shapes, voting, 10, CHANNELS)
    np.testing.assert_allclose(probabilities, 0.5, atol=1e-5)  # the turned normals cancel


@pytest.mark.parametrize("task", ["cls", "partseg"])
def test_model_learns_from_a_channel_and_predicts_from_a_file(root, tmp_path, task):
    overrides = f"task={task} dataset=folder dataset.root={root} dataset.channels=[intensity]"
    options = "model=pointnet recipe=modern recipe.learning_rate=0.03 trainer.max_epochs=12"
    model = octant_cnn.load(train_model(tmp_path / "run", overrides, options))
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["test/oa" if task == "cls" else "test/instance_miou"] == 1
    expected = write_plane(tmp_path / "new.csv", np.random.default_rng(1), 1600, (2, 7))
    if task == "cls":
        assert model.class_names[model.predict(tmp_path / "new.csv").labels] == "light"
    else:
        assert model.class_names == ["dark/1", "dark/2", "light/2", "light/7"]
        prediction = model.predict(tmp_path / "new.csv", category="light")
        np.testing.assert_array_equal(model.codes(prediction), expected)


def test_named_parts_need_no_category_directories(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(5):
        write_plane(tmp_path / f"{index}.csv", rng, 0, ("seat", "leg"))
    info = DirectoryPartDataModule(tmp_path).info
    assert (info.class_names, info.category_parts) == (["leg", "seat"], [[0, 1]])


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        ((1, 9), {}, r"0\.csv: no training file has the part dark/9"),
        ((1, -1), {}, r"0\.csv: \d+ points have no part"),
        (("a", "b"), {}, "one has names as parts, and one codes"),
        ((1, 2), {"channels": ["label"]}, "holds the labels"),
        ((1, 2), {"channels": ["nx"]}, "expected all of normal_x"),
    ],
)
def test_unusable_parts_are_rejected(root, labels, options, cause):
    write_plane(root / "test/dark/0.csv", np.random.default_rng(1), 0, labels)
    with pytest.raises(InputError, match=cause):
        DirectoryPartDataModule(root, **options).setup()


def test_normals_of_a_release_turn_upright_with_its_points(tmp_path):
    write_modelnet_resampled(tmp_path / "text")
    for path in (tmp_path / "text").glob("*/*.txt"):
        xyz = np.loadtxt(path, delimiter=",")[:, :3]
        np.savetxt(path, np.hstack([xyz, xyz - xyz.mean(axis=0)]), delimiter=",")
    (batch,) = ModelNet40DataModule(tmp_path / "text", normals=True).test_dataloader()
    assert torch.cosine_similarity(batch["xyz"], batch["features"], dim=2).min() > 0.999
    assert "features" not in next(iter(ModelNet40DataModule(tmp_path / "text").test_dataloader()))
    write_modelnet_hdf5(tmp_path / "hdf5")
    with pytest.raises(InputError, match="needs the resampled text release"):
        ModelNet40DataModule(tmp_path / "hdf5", normals=True).setup()
