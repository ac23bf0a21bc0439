import csv
import json
import subprocess
import sys
import tracemalloc

import laspy
import numpy as np
import pytest
import torch
import trimesh
from rich.console import Console
from sklearn.metrics import confusion_matrix

import octant_cnn
from octant_cnn.errors import InputError
from octant_cnn.inference import forward, scenes
from octant_cnn.io.clouds import read_cloud
from octant_cnn.metadata import PartitionConfig
from octant_cnn.preprocessing.clouds import to_scenes
from tests.cli.trained import train_model
from tests.data.terrain import ORIGIN, generate_terrain, write_las, write_tiles

UNSEEN, UNLABELLED = 17, 0


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """`scans` and a `run`. The test file has an unseen class and unlabelled points."""
    root = tmp_path_factory.mktemp("site")
    write_tiles(root, "scans/train/a.laz", "scans/val/b.laz")
    xyz, intensity, codes = generate_terrain(7)
    codes[:50], codes[50:300] = UNSEEN, UNLABELLED
    write_las(root / "scans/test/c.laz", xyz, intensity, codes)
    arguments = (
        f"task=semseg dataset=folder dataset.root={root}/scans dataset.unlabelled={UNLABELLED}"
    )
    arguments += " model=octant_cnn"
    train_model(root / "run", arguments, "recipe=modern recipe.learning_rate=0.02 epoch_size=200")
    return root


@pytest.fixture
def predict(command, site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda arguments: command(
        "octant-predict", f"checkpoint={site}/run/model.pt", *arguments.split()
    )


@pytest.fixture(scope="module")
def model(site):
    return octant_cnn.load(site / "run/model.pt")


def generate_points(seed=3, **options):
    return np.column_stack(generate_terrain(seed, **options)[:2])


def test_test_metrics_match_the_written_file(predict, site, command):
    scan = site / "scans/test/c.laz"
    assert predict(f"input={scan}").returncode == 0
    before, after = laspy.read(scan), laspy.read("outputs/predict/c.laz")
    for name in before.point_format.dimension_names:
        np.testing.assert_array_equal(after[name], before[name])
    assert 1 / 3 <= after["confidence"].min() < after["confidence"].max() <= 1
    assert len(set(after["label"])) > 1
    expected = confusion_matrix(before.classification, after["label"], labels=[2, 5, 6, UNSEEN])
    assert (expected.sum(), expected[3].sum()) == (len(before) - 250, 50)
    confusion = json.loads((site / "run/confusion.json").read_text())
    assert (confusion["class_names"], confusion["matrix"]) == (
        ["2", "5", "6", "17"],
        expected.tolist(),
    )
    assert json.loads((site / "run/metrics.json").read_text())["test/iou/17"] == 0

    result = command("octant-eval", f"checkpoint={site}/run/model.pt", "output_dir=again")
    assert "counted as errors: 17" in result.stdout
    with open("again/confusion.json") as file:
        assert json.load(file) == confusion


@pytest.mark.parametrize("density", [2, 20])
def test_order_origin_and_batch_size_change_nothing(model, monkeypatch, density):
    points = generate_points(density=density)
    expected, order = model.predict(points), np.random.default_rng(0).permutation(len(points))
    moved = model.predict(points[order] - [*ORIGIN, 0])
    np.testing.assert_array_equal(moved.probabilities, expected.probabilities[order])
    monkeypatch.setattr(forward, "_POINTS_PER_BATCH", 3 * 256)
    prediction = model.predict(points).probabilities
    np.testing.assert_allclose(prediction, expected.probabilities, atol=1e-5)


def test_dense_scan_is_subsampled_and_fully_labelled(model, monkeypatch):
    scene_sizes, label_scene = [], scenes.label_scene
    monkeypatch.setattr(
        scenes, "label_scene", lambda *a: scene_sizes.append(len(a[1])) or label_scene(*a)
    )
    prediction = model.predict(generate_points(density=30))
    assert scene_sizes == [pytest.approx(len(generate_points(density=2)), rel=0.25)]
    baseline_accuracy = np.mean(
        np.take(model.class_codes, model.predict(generate_points()).labels)
        == generate_terrain(3)[2]
    )
    assert baseline_accuracy > 0.8
    assert (
        np.mean(model.codes(prediction) == generate_terrain(3, density=30)[2])
        > baseline_accuracy - 0.05
    )


@pytest.mark.parametrize("point_count", [1, 2, 255, 257])
def test_few_repeated_and_missing_points(model, point_count):
    points = generate_points()[:point_count]
    prediction = model.predict(np.vstack([[np.nan, 0, 0, 0], points, points[:1]]))
    assert (prediction.labels[0], prediction.confidence[0], prediction.probabilities[0].sum()) == (
        -1,
        0,
        0,
    )
    np.testing.assert_array_equal(
        prediction.probabilities[1:-1], model.predict(points).probabilities
    )
    np.testing.assert_allclose(prediction.probabilities[1:].sum(axis=1), 1, rtol=1e-5)
    assert prediction.labels[-1] == prediction.labels[1]


def test_files_directories_and_arrays_agree(model, tmp_path):
    (path,) = write_tiles(tmp_path, "deep/a.laz")
    expected = model.predict(generate_points(0)).probabilities
    np.testing.assert_array_equal(model.predict(str(path)).probabilities, expected)
    np.testing.assert_array_equal(model.predict(tmp_path)[path].probabilities, expected)
    y_up_in_mm = generate_points(0)[:, [0, 2, 1, 3]] * [1000, 1000, -1000, 1]
    np.testing.assert_array_equal(
        model.predict(y_up_in_mm, up="y", unit="mm").probabilities, expected
    )


@pytest.mark.parametrize(
    "points", [np.zeros((5, 3)), np.zeros((0, 4)), np.full((5, 4), np.nan), [[1, 2], [3]], None]
)
def test_invalid_array_is_rejected(model, points):
    with pytest.raises(InputError, match=r"expected an \(N, 4\)|finite coordinates"):
        model.predict(points)


def test_only_the_command_draws_a_progress_bar(model, predict, tmp_path, monkeypatch, capsys):
    terminal = Console(stderr=True, force_terminal=True, force_interactive=True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("octant_cnn.console.err", terminal)
    (path,) = write_tiles(tmp_path, "a.laz")
    capsys.readouterr()
    model.predict(path)
    assert capsys.readouterr() == ("", "")
    assert "Labelling a.laz" in predict("input=a.laz").stderr


def test_corrupt_files_do_not_stop_the_others(predict, tmp_path):
    good, truncated = write_tiles(tmp_path, "in/z/good.laz", "in/cut.las")
    truncated.write_bytes(truncated.read_bytes()[:5000])
    (tmp_path / "in/empty.ply").touch()
    np.save("in/bare.npy", generate_points()[:, :3])
    generate_points().astype("f4").tofile("in/sweep.bin")
    for _ in range(2):  # the first call's results are no inputs of the second
        result = predict("input=in output=in/out overwrite=true")
        assert result.returncode == 1
        assert "Processed 2 of 5 files" in result.stdout
    for cause in (
        "cut.las: its header declares",
        "empty.ply: is empty",
        "the model needs intensity",
    ):
        assert cause in result.stderr
    written = {path.name for path in (tmp_path / "in/out").rglob("[!.]*")}
    assert written == {"z", good.name, "sweep.bin.ply"}


def test_las_classification(predict, tmp_path):
    write_las(tmp_path / "raw.laz", *generate_terrain()[:2], np.ones(3200, int))
    assert predict("input=raw.laz output=out.las las_classification=true").returncode == 0
    labelled = laspy.read("out.las")
    np.testing.assert_array_equal(labelled.classification, labelled["label"])


@pytest.mark.parametrize(
    ("factors", "warning"), [([1, 1, 1, 50], "'intensity' is about"), ([9, 9, 9, 1], "unit right?")]
)
def test_distribution_shift_logs_a_warning(predict, factors, warning):
    for name, points in {"usual": generate_points(), "odd": generate_points() * factors}.items():
        np.savetxt(f"{name}.csv", points, delimiter=",", header="x,y,z,intensity")
        assert (warning in predict(f"input={name}.csv").stderr) == (name == "odd")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("input=missing.laz", "does not exist"),
        ("input=a.laz output=a.laz overwrite=true", "would overwrite the input"),
        ("input=. output=. overwrite=true", "would overwrite the input"),
        ("input=a.laz output=b.laz", "b.laz: exists"),
        ("input=a.laz output=a.obj", "cannot hold labels"),
        ("input=. output=all.laz", "expected a directory"),
        ("input=a.laz output=a.ply las_classification=true", "only LAS"),
        ("input=a.laz category=chair", "no meaning"),
        ("input=a.laz up=w", "up=w: expected"),
        ("input=a.laz device=abacus", "no such device"),
    ],
)
def test_rejected_command_changes_no_file(predict, tmp_path, arguments, cause):
    before = {path: path.read_bytes() for path in write_tiles(tmp_path, "a.laz", "b.laz")}
    result = predict(arguments)
    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_predicting_imports_no_training_library(site, tmp_path):
    script = "from octant_cnn.cli.predict import main; import sys; main()\n"
    script += "print({'pytorch_lightning', 'hydra', 'omegaconf', 'matplotlib'} & set(sys.modules))"
    arguments = [f"checkpoint={site}/run/model.pt", f"input={site}/scans/test/c.laz"]
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=tmp_path, capture_output=True
    )
    assert result.stdout.splitlines()[-1] == b"set()"


def test_training_starts_from_a_model_with_other_classes(site, tmp_path):
    arguments = (
        f"task=semseg dataset=folder dataset.root={site}/scans init_from={site}/run/model.pt"
    )
    arguments += " recipe=modern recipe.learning_rate=1e-12 trainer.max_epochs=1"
    train_model(tmp_path / "new", arguments, "dataset.classes={5:5,6:roof} dataset.channels=[]")
    old, new = (torch.load(run / "model.pt")["weights"] for run in (site / "run", tmp_path / "new"))
    torch.testing.assert_close(new["steps.0.steps.0.weight"], old["steps.0.steps.0.weight"])
    torch.testing.assert_close(new["head.weight"][:, 0], old["head.weight"][:, 1])
    assert not torch.allclose(new["head.weight"][:, 1], old["head.weight"][:, 2])
    with pytest.raises(InputError, match="of the network fits it"):
        train_model(tmp_path / "other", arguments, "model=pointnet")


def test_noise_changes_no_label_and_keeps_its_class(predict, tmp_path):
    xyz, intensity, _ = generate_terrain(3)
    write_las(tmp_path / "in/clean.las", xyz[30:], intensity[30:], np.ones(len(xyz) - 30, int))
    xyz[:30, 2] -= 20
    codes = np.r_[[7] * 10, [18] * 10, np.ones(len(xyz) - 20, int)]
    las = laspy.read(write_las(tmp_path / "in/noisy.las", xyz, intensity, codes))
    las.withheld = np.arange(len(xyz)) // 10 == 2
    las.write("in/noisy.las")
    assert predict("input=in output=out las_classification=true").returncode == 0
    clean, noisy = laspy.read("out/clean.las"), laspy.read("out/noisy.las")
    np.testing.assert_array_equal(noisy["confidence"], np.r_[[0] * 30, clean["confidence"]])
    for name in ("label", "classification"):
        np.testing.assert_array_equal(noisy[name], np.r_[codes[:30], clean["label"]])


@pytest.mark.parametrize("distance", [8e3, -8e3, 1e9])
def test_a_far_point_costs_no_memory_and_changes_no_label(model, distance):
    points = generate_points()
    expected = model.predict(points).probabilities
    tracemalloc.start()
    result = model.predict(np.vstack([points, points[0] + [distance, distance, 0, 0]]))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20e6
    assert result.labels[-1] >= 0
    np.testing.assert_array_equal(result.probabilities[:-1], expected)


@pytest.mark.parametrize(("unit", "factor"), [("km", 0.001), ("cm", 100), ("mm", 1000)])
def test_a_scan_in_another_unit_is_rejected(predict, model, unit, factor):
    points = generate_points() * [factor, factor, factor, 1]
    np.savetxt("scan.csv", points, delimiter=",", header="x,y,z,intensity")
    result = predict("input=scan.csv")
    assert (result.returncode, "set unit=" in result.stderr) == (1, True)
    np.testing.assert_array_equal(
        model.predict("scan.csv", unit=unit).labels, model.predict(generate_points()).labels
    )


def test_the_scale_of_a_mesh_is_judged_by_its_width(tmp_path):
    blocking = PartitionConfig(kind="tiles", size=50, usual_points=256, most_points=1024)
    trimesh.creation.box((6, 4, 1)).export(path := tmp_path / "shed.stl")
    assert len(to_scenes(read_cloud(path), [], blocking)[0]) == 1
    with pytest.raises(InputError, match="set unit="):
        to_scenes(read_cloud(path, unit="mm"), [], blocking)


def test_results_drop_the_copc_suffix_and_unsupported_scans_are_reported(predict, tmp_path):
    write_tiles(tmp_path, "in/a.copc.laz", "in/b.copc.laz", "in/b.laz", side=20)
    for name in ("site.rcp", "c.las.gz", "photo.jpg"):
        (tmp_path / "in" / name).write_text("content")
    np.save("in/huge.npy", generate_points() * 1e300)
    result = predict("input=in output=out")
    assert (result.returncode, "Processed 3 of 6 files" in result.stdout) == (1, True)
    assert all(name in result.stderr for name in ("site.rcp", "c.las.gz", "huge.npy"))
    assert {path.name for path in tmp_path.glob("out/*.laz")} == {"a.laz", "b.laz", "b_2.laz"}
    assert "COPC cannot be written" in predict("input=in/b.laz output=b.copc.laz").stderr


@pytest.mark.usefixtures("no_figures")
def test_class_names_are_learnt_and_written_back(command, tmp_path):
    names = {2: "ground", 5: "high tree", 6: "roof"}
    for split, omitted_code in (("train", None), ("test", 2)):
        xyz, _, codes = generate_terrain(side=30)
        rows = [f"{x},{y},{z},{names[c]}" for (x, y, z), c in zip(xyz, codes, strict=True)]
        rows = np.array(rows)[codes != omitted_code]
        (tmp_path / split).mkdir()
        (tmp_path / split / "a.csv").write_text("\n".join(["x,y,z,label", *rows]))
    overrides = f"task=semseg dataset=folder dataset.root={tmp_path} dataset.unlabelled=roof"
    checkpoint = train_model(tmp_path / ".run", overrides, "model=pointnet")
    confusion = json.loads(checkpoint.with_name("confusion.json").read_text())
    assert confusion["class_names"] == ["ground", "high tree"]
    assert np.sum(confusion["matrix"], axis=1).tolist() == [0, np.sum(codes == 5)]
    paths = f"input={tmp_path}/test/a.csv", f"output={tmp_path}/out.csv"
    assert command("octant-predict", f"checkpoint={checkpoint}", *paths).returncode == 0
    with (tmp_path / "out.csv").open() as file:
        assert {row["label"] for row in csv.DictReader(file)} <= {"ground", "high tree"}
