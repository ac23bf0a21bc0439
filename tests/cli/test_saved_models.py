"""`octant-predict` and `octant-eval` with the models of all four tasks."""

import csv
import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import trimesh

import octant_cnn
from octant_cnn.data.synthetic.kitti import generate_kitti
from octant_cnn.data.synthetic.rooms import generate_rooms
from octant_cnn.io.clouds import read_cloud
from tests.cli.trained import train_model

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture(scope="module")
def demo_model(tmp_path_factory):
    return cache(
        lambda task: train_model(tmp_path_factory.mktemp(task), f"task={task} dataset=demo")
    )


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda verb, model, arguments="": command(
        f"octant-{verb}", f"checkpoint={model}", *arguments.split()
    )


def load_json(path):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize(
    ("task", "arguments", "cause"),
    [
        ("cls", "output_dir=corrupt", "evaluation.json: Invalid JSON"),
        ("cls", "output_dir=corrupt/evaluation.json", "is a file"),
        ("cls", "output_dir={run}", "already holds"),
        ("cls", "dataset.test_area=2", "no meaning"),
        ("cls", "dataset.root=corrupt", "name the data with dataset="),
        ("cls", "dataset=s3dis", "does not serve task=cls"),
        ("partseg", "test.random_turns=true", "no meaning"),
        ("det", "dataset=folder", "it serves task=cls"),
        ("semseg", "dataset.test_area=9", "expected Area_9"),
        ("semseg", "dataset=folder dataset.root=missing", "does not exist"),
        ("det", "dataset.detections=missing", "expected 2D detections"),
    ],
)
def test_invalid_evaluation_arguments_are_rejected(run, demo_model, task, arguments, cause):
    Path("corrupt").mkdir()
    Path("corrupt/evaluation.json").write_text("{")
    result = run("eval", demo_model(task), arguments.format(run=demo_model(task).parent))
    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize("verb", ["eval", "predict"])
def test_invalid_checkpoint_is_rejected(run, demo_model, verb):
    Path("cut.pt").write_bytes(demo_model("cls").read_bytes()[:9000])
    resumable = Path(__file__).parents[1] / "stored/version1/cls/last.ckpt"  # holds no card
    for path, cause in {"cut.pt": "corrupt", "none.pt": "no such", resumable: "resuming"}.items():
        result = run(verb, path, "input=." * (verb == "predict"))
        assert (result.returncode, cause in result.stderr) == (1, True), result.stderr


def test_directory_of_meshes_is_trained_on_and_classified(run):
    rng = np.random.default_rng(0)
    for name, extents in {"=rod": (1, 1, 9), "slab": (9, 9, 1)}.items():
        Path("parts", name).mkdir(parents=True)
        for index, suffix in enumerate(["off", "stl", "obj", "ply"]):
            trimesh.creation.box(extents * rng.uniform(0.8, 1.2, 3)).export(
                f"parts/{name}/{index}.{suffix}"
            )
    arguments = "task=cls dataset=folder dataset.root=parts recipe=modern epoch_size=160"
    model = train_model(Path("run"), arguments)
    assert "every fifth file of a class" in load_json("run/run.json")["data_description"]
    assert load_json("run/metrics.json")["test/oa"] == 1

    result = run("predict", model, "input=parts output=classes.json top=1")
    assert "0.off: =rod (" in result.stdout
    rows = load_json("classes.json")
    assert [row["label"] for row in rows] == [Path(row["file"]).parent.name for row in rows]
    run("predict", model, "input=parts/=rod/0.off output=classes.csv")
    with open("classes.csv") as file:
        (row,) = csv.DictReader(file)
    assert (row["label"], float(row["p(=rod)"])) == ("'=rod", rows[0]["confidence"])

    shutil.copytree("parts/slab", "more/slab")
    shutil.copytree("parts/slab", "more/tile")
    assert (
        "counted as errors: tile" in run("eval", model, "dataset.root=more output_dir=out").stdout
    )
    assert load_json("out/confusion.json")["matrix"] == [[0, 0, 0], [0, 1, 0], [0, 1, 0]]


def test_classification_is_invariant_to_point_order_and_translation(demo_model):
    model, xyz = octant_cnn.load(demo_model("cls")), np.random.default_rng(0).random((999, 3))
    prediction = model.predict(xyz)
    assert (prediction.labels.shape, prediction.probabilities.shape) == (
        (),
        (len(model.class_names),),
    )
    moved = model.predict(xyz[::-1] + np.array([5e5, 5.4e6, 0]))
    np.testing.assert_allclose(moved.probabilities, prediction.probabilities, atol=1e-5)


def test_predicted_parts_belong_to_the_category(run, demo_model):
    path, model = demo_model("partseg"), octant_cnn.load(demo_model("partseg"))
    trimesh.creation.box().export("box.stl")
    assert "needs category=" in run("predict", path, "input=box.stl").stderr
    assert run("predict", path, f"input=box.stl category={model.category_names[1]}").returncode == 0
    assert set(read_cloud("outputs/predict/box.ply").labels()) <= set(model.card.category_parts[1])


def test_room_file_metrics_match_its_prediction(run, demo_model):
    room = generate_rooms(1, 100, seed=1).areas[1][0]
    Path("rooms").mkdir()
    table = np.column_stack([room.xyz, room.channels, room.labels])
    np.savetxt("rooms/room.txt", table, header="x y z r g b label")
    assert run("predict", demo_model("semseg"), "input=rooms/room.txt").returncode == 0
    labels = read_cloud("outputs/predict/room.txt").labels()
    run("eval", demo_model("semseg"), "dataset=folder dataset.root=rooms output_dir=out")
    assert load_json("out/metrics.json")["test/oa"] == pytest.approx(np.mean(labels == room.labels))


def test_detection_writes_the_results_of_the_test_without_labels(run, demo_model):
    model = demo_model("det")
    shutil.copytree(generate_kitti(5, 5, seed=0), "kitti", ignore=shutil.ignore_patterns("label_2"))
    assert run("predict", model, "input=kitti split=kitti/ImageSets/val.txt").returncode == 0
    expected = sorted(model.with_name("results").iterdir())
    assert [path.name for path in expected] == sorted(
        p.name for p in Path("outputs/predict/kitti").glob("*.txt")
    )
    written_fields = [
        Path("outputs/predict/kitti", path.name).read_text().split() for path in expected
    ]
    for fields, path in zip(written_fields, expected, strict=True):
        assert fields[::16] == path.read_text().split()[::16]
        numbers = [
            [float(w) for w in own if not w.isalpha()] for own in (fields, path.read_text().split())
        ]
        np.testing.assert_allclose(*numbers, atol=0.011)
    assert any(written_fields)

    arguments = "input=kitti/training detections=outputs/predict/kitti overwrite=true output="
    assert (
        "would overwrite the input"
        in run("predict", model, f"{arguments}outputs/predict/kitti").stderr
    )
    Path("kitti/training/velodyne", f"{expected[0].stem}.bin").write_bytes(b"cut")
    result = run("predict", model, f"{arguments}all")
    assert (result.returncode, len(list(Path("all").glob("*.txt")))) == (1, 9)
    assert f"{expected[0].stem}.bin" in result.stderr
