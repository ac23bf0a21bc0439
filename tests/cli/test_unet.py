"""The octant U-Net through the commands: training, streaming, context and export."""

import json
from pathlib import Path

import laspy
import numpy as np
import onnxruntime
import pyproj
import pytest
import torch
from sklearn.metrics import confusion_matrix

import octant_cnn
from octant_cnn.errors import InputError
from octant_cnn.inference import regions
from octant_cnn.io.clouds import chunks
from octant_cnn.preprocessing import point_store
from octant_cnn.runs.config import compose
from octant_cnn.runs.run_config import RunConfig
from tests.cli.trained import train_model
from tests.data.terrain import GROUND, ORIGIN, ROOF, TREE, generate_terrain, write_las

TREE_OR_ROOF = 1
SCANS = "task=semseg dataset=folder recipe=modern"
CLASSES = "dataset.classes={1:[roof,tree],2:ground,5:tree,6:roof}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """`scans` and a `run`. In a part of each file, one code stands for trees and roofs."""
    root = tmp_path_factory.mktemp("site")
    for seed, name in enumerate(["train/a.laz", "test/b.laz"]):
        xyz, intensity, codes = generate_terrain(seed, side=60)
        codes[(codes != GROUND) & (xyz[:, 0] < ORIGIN[0] + 15)] = TREE_OR_ROOF
        write_las(root / "scans" / name, xyz, intensity, codes)
    sizes = "model.semseg.widths=[16,16,16] model.semseg.depths=[1,1,1] model.semseg.strides=[3,2]"
    training = "recipe.learning_rate=0.02 epoch_size=256 trainer.max_epochs=2"
    train_model(root / "run", SCANS, f"dataset.root={root}/scans", CLASSES, sizes, training)
    return root


@pytest.fixture(scope="module")
def model(site):
    return octant_cnn.load(site / "run/model.pt")


@pytest.fixture
def predict(command, site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda arguments: command(
        "octant-predict", f"checkpoint={site}/run/model.pt", *arguments.split()
    )


def generate_points(**options):
    xyz, intensity, codes = generate_terrain(3, **options)
    return np.column_stack([xyz, intensity]), codes


def test_any_class_of_a_label_counts_as_correct(site, model):
    scan = site / "scans/test/b.laz"
    targets, predictions = (
        np.array(laspy.read(scan).classification),
        model.codes(model.predict(scan)),
    )
    is_ambiguous = targets == TREE_OR_ROOF
    targets[is_ambiguous] = np.where(predictions[is_ambiguous] == TREE, TREE, ROOF)
    assert {TREE, ROOF} <= set(predictions[is_ambiguous])
    confusion = json.loads((site / "run/confusion.json").read_text())
    assert confusion["class_names"] == ["ground", "tree", "roof"]
    assert confusion["matrix"] == confusion_matrix(targets, predictions).tolist()


@pytest.mark.parametrize("name", ["octant_unet", "pointnet"])
def test_loss_is_minus_the_log_of_the_summed_probability(site, name):
    overrides = f"{SCANS} dataset.root={site}/scans {CLASSES} budget=smoke model={name}"
    task, datamodule = octant_cnn.build(overrides.split())
    arrays = datamodule.build_training_batch(np.arange(8), np.random.default_rng(0))
    batch = {key: torch.tensor(values) for key, values in arrays.items()}
    logits = []
    task.network.head.register_forward_hook(lambda *arguments: logits.append(arguments[2]))
    loss, _ = task.compute_loss(batch)
    probabilities = (logits[0].softmax(dim=2) * batch["allowed"]).sum(dim=2).detach().numpy()
    assert (batch["allowed"].sum(dim=2) == 2).any()
    expected = np.average(-np.log(probabilities), weights=arrays["weight"])
    assert loss.item() == pytest.approx(expected, rel=1e-4)


def test_classes_that_no_label_tells_apart_are_rejected(site):
    with pytest.raises(InputError, match="tells car from pole"):
        octant_cnn.build(
            [
                *SCANS.split(),
                f"dataset.root={site}/scans",
                "dataset.classes={1:[car,pole],2:ground}",
            ]
        )


def test_labels_survive_a_slope_strays_thinning_and_a_missing_channel(model, caplog):
    points, codes = generate_points(side=60)
    strays = points[:30] + np.outer(np.linspace(-30, 200, 30), [0, 0, 1, 0])
    sloped = points + np.outer(points[:, 1] - ORIGIN[1], [0, 0, 0.3, 0])
    for changed in (points, np.vstack([points, strays]), sloped, points[:2400], points[:, :3]):
        assert not caplog.text
        predictions = model.codes(model.predict(changed))[: len(codes)]
        assert np.mean(predictions == codes[: len(predictions)]) > 0.93
    assert "lacks values of intensity" in caplog.text


def test_order_offset_and_intensity_scale_change_nothing(model, monkeypatch):
    monkeypatch.setattr(regions, "MAX_REGION_COST", 2000)
    points, _ = generate_points(density=5)
    expected, order = model.predict(points), np.random.default_rng(0).permutation(len(points))
    moved = model.predict((points[order] - [*ORIGIN, 0]) * [1, 1, 1, 1 / 16])
    np.testing.assert_array_equal(moved.probabilities, expected.probabilities[order])


def test_a_small_scan_gets_the_models_votes_and_a_large_one_gets_one(model, monkeypatch):
    points, codes = generate_points()
    single, double, many = (model.predict(points, votes=votes) for votes in (1, 2, 5))
    assert not np.array_equal(single.probabilities, double.probabilities)
    assert np.mean(model.codes(many) == codes) > 0.95
    np.testing.assert_array_equal(model.predict(points).probabilities, double.probabilities)
    monkeypatch.setattr(regions, "MAX_REGION_COST", 2 * len(points))
    np.testing.assert_array_equal(model.predict(points).probabilities, single.probabilities)


@pytest.mark.parametrize("point_count", [1, 2, 50])
def test_few_missing_and_far_points(model, point_count):
    points = generate_points()[0][:point_count]
    far = points[:1] + np.array([1e9, -1e9, 1e9, 0])
    result = model.predict(np.vstack([[np.nan, 0, 0, 0], points, far]))
    assert result.labels[0] == -1
    np.testing.assert_allclose(result.probabilities[1:].sum(axis=1), 1, rtol=1e-5)


def test_a_streamed_file_equals_one_that_is_read_whole(predict, tmp_path, monkeypatch):
    xyz, intensity, _ = generate_terrain(3, side=90)
    codes = np.r_[[7] * 2100, np.ones(len(xyz) - 2100, int)]  # the first chunk is all noise
    original = laspy.read(write_las(tmp_path / "in.laz", xyz, intensity, codes))
    assert predict("input=in.laz output=one_region.laz votes=1").returncode == 0
    monkeypatch.setattr(regions, "MAX_REGION_COST", 4000)
    options = "input=in.laz las_classification=true height_above_ground=true"
    assert predict(f"{options} output=whole.laz").returncode == 0
    monkeypatch.setattr(chunks, "MAX_WHOLE_POINT_COUNT", 0)
    monkeypatch.setattr(chunks, "CHUNK_POINT_COUNT", 2000)
    monkeypatch.setattr(point_store, "_MAX_MEMORY_BYTES", 1)
    monkeypatch.setattr(chunks, "read_cloud", None)
    assert f"{len(xyz):,} points" in predict(f"{options} output=streamed.laz").stdout
    streamed, whole = laspy.read("streamed.laz"), laspy.read("whole.laz")
    for name in ("label", "confidence", "classification", "height_above_ground"):
        np.testing.assert_allclose(streamed[name], whole[name], rtol=0, atol=1e-9)
    for name in ("X", "Y", "Z", "intensity"):
        np.testing.assert_array_equal(streamed[name], original[name])
    assert set(streamed.classification[:2100]) == {7}
    assert np.mean(streamed["label"] == laspy.read("one_region.laz")["label"]) > 0.995  # no seams
    heights = xyz[:, 2] - ORIGIN[2] - 0.1 * (xyz[:, 0] - ORIGIN[0])
    assert np.isnan(streamed["height_above_ground"][:2100]).all()
    assert np.quantile(np.abs(streamed["height_above_ground"] - heights)[2100:], 0.95) < 0.2


def test_a_truncated_large_file_is_reported_and_leaves_nothing(predict, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "MAX_WHOLE_POINT_COUNT", 0)
    path = write_las(tmp_path / "in.laz", *generate_terrain())
    path.write_bytes(path.read_bytes()[:9000])
    result = predict("input=in.laz output=out.laz")
    assert (result.returncode, "in.laz: " in result.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("codes", "shift", "has_context"),
    [
        ((25832, 25832), 0, True),
        ((25832, 25833), 0, False),
        ((None, None), 0, False),
        ((25832, 25832), -6, False),  # two surveys of one place
    ],
)
def test_only_abutting_tiles_of_one_system_give_context(
    predict, model, tmp_path, codes, shift, has_context
):
    xyz, intensity, _ = generate_terrain(3, side=20, density=4)
    is_roof = xyz[:, 0] > ORIGIN[0] + 15
    xyz[:, 2] = ORIGIN[2] + 5 * is_roof + np.random.default_rng(0).normal(0, 0.02, len(xyz))
    is_east = xyz[:, 0] > ORIGIN[0] + 16  # only roof, which alone looks like ground
    xyz[is_east, 0] += shift
    for name, mask, code in zip(("west", "east"), (~is_east, is_east), codes, strict=True):
        path = write_las(
            tmp_path / f"in/{name}.las", xyz[mask], 0 * intensity[mask], 0 * mask[mask]
        )
        if code:
            las = laspy.read(path)
            las.header.add_crs(pyproj.CRS(code))
            las.write(path)
    assert predict("input=in output=out").returncode == 0
    east, alone = laspy.read("out/east.las"), model.predict("in/east.las")
    assert np.array_equal(east["confidence"], alone.confidence) != has_context
    if has_context:
        assert np.mean(east["label"] == ROOF) > 0.8 > 0.2 > np.mean(model.codes(alone) == ROOF)
        (tmp_path / "in/west.las").write_bytes((tmp_path / "in/west.las").read_bytes()[:-100])
        assert "east.las: exists, from another input" in predict("input=in output=out").stderr
        assert "west.las: its header" in predict("input=in output=out overwrite=true").stderr
        np.testing.assert_array_equal(laspy.read("out/east.las")["confidence"], alone.confidence)


def test_exported_layers_give_the_same_probabilities(command, site, model, tmp_path):
    arguments = f"checkpoint={site}/run/model.pt", f"output={tmp_path}/model.onnx"
    assert "pyramid stays outside" in command("octant-export", *arguments).stdout
    session, scan = onnxruntime.InferenceSession(tmp_path / "model.onnx"), site / "scans/test/b.laz"
    (logits,) = session.run(None, model.build_onnx_inputs(scan))
    errors = (
        torch.tensor(logits[0]).softmax(dim=1).numpy() - model.predict(scan, votes=1).probabilities
    )
    assert np.quantile(np.abs(errors), 0.9) < 0.01  # its origin differs, and so its dither


def test_training_length_follows_the_network_that_init_from_brings(site):
    def get_length(*overrides):
        config = RunConfig.from_hydra(compose(["task=semseg", "budget=cpu", *overrides]))
        return config.model.name, config.batch_size, config.epoch_size, config.trainer.max_epochs

    assert get_length(f"init_from={site}/run/model.pt") == get_length("model=octant_unet")
    stored = f"init_from={Path(__file__).parents[1]}/stored/version1/semseg/model.pt"
    assert get_length("dataset=folder", stored) == ("octant_cnn", 8, 2000, 10)
