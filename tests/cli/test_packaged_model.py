"""The classifier that comes with the package."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh

import octant_cnn
from octant_cnn.checkpoint.serialization import locate_model
from tests.cli.exported import assert_same_logits, save_random_model
from tests.data.layouts import write_lines, write_modelnet_hdf5

RECORD = Path(__file__).parents[2] / "experiments" / "packaged" / "training"


def build_furniture(*slabs, height):
    """Boxes, each by two corners, on four legs."""
    legs = [[(x, y, 0), (x + 0.05, y + 0.05, height)] for x in (0, 0.45) for y in (0, 0.45)]
    return trimesh.util.concatenate([trimesh.creation.box(bounds=b) for b in (*slabs, *legs)])


MESHES = {
    "chair": build_furniture(
        [(0, 0, 0.45), (0.5, 0.5, 0.5)], [(0, 0.45, 0.5), (0.5, 0.5, 1)], height=0.45
    ),
    "table": build_furniture([(-0.2, -0.02, 0.38), (0.7, 0.52, 0.4)], height=0.38),
    "cone": trimesh.creation.cone(0.4, 1),
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_packaged_model_is_small_and_stores_no_path():
    assert locate_model(Path("modelnet40")).stat().st_size < 5e6
    assert octant_cnn.load("modelnet40").card.dataset.options.get("root") is None


def test_meshes_are_classified_at_any_scale_yaw_and_position(command):
    rng = np.random.default_rng(0)
    for name, mesh in MESHES.items():
        for scale in 0.001, 1, 1000:
            rotation = trimesh.transformations.rotation_matrix(rng.uniform(0, 7), [0, 0, 1])
            transformed = (
                mesh.copy().apply_transform(rotation).apply_translation(rng.uniform(-9, 9, 3))
            )
            Path("meshes").mkdir(exist_ok=True)
            transformed.apply_scale(scale).export(f"meshes/{name}_{scale}.off")
    result = command("octant-predict", "checkpoint=modelnet40", "input=meshes", "output=found.json")
    assert result.returncode == 0, result.stderr
    labels = {
        Path(row["file"]).name: row["label"] for row in json.loads(Path("found.json").read_text())
    }
    assert labels == {path.name: path.name.partition("_")[0] for path in Path("meshes").iterdir()}


def test_y_up_mesh_is_reported_unless_the_axis_is_given(command):
    chair = MESHES["chair"]
    trimesh.Trimesh(chair.vertices[:, [0, 2, 1]] * [1, 1, -1], chair.faces).export("lying.off")
    chair.export("upright.off")
    doubtful, stated, upright = (
        command("octant-predict", "checkpoint=modelnet40", *arguments.split())
        for arguments in ("input=lying.off", "input=lying.off up=z", "input=upright.off")
    )
    assert "With up=y it is chair" in doubtful.stderr
    assert "in doubt" not in stated.stderr + upright.stderr


def test_noise_and_stray_points_do_not_change_the_class():
    model, rng = octant_cnn.load("modelnet40"), np.random.default_rng(0)
    for name, mesh in MESHES.items():
        xyz = trimesh.sample.sample_surface(mesh, 2000, seed=0)[0] + rng.normal(0, 0.004, (2000, 3))
        points = np.vstack([xyz, rng.uniform(-4, 4, (20, 3))])
        assert model.class_names[model.predict(points).labels] == name


def test_local_file_shadows_the_packaged_name_but_a_directory_does_not(tmp_path):
    Path("modelnet40").mkdir()
    assert len(octant_cnn.load("modelnet40").class_names) == 40
    Path("modelnet40").rmdir()
    shutil.copy(save_random_model(tmp_path, []), "modelnet40")
    assert len(octant_cnn.load("modelnet40").class_names) < 40


def test_export_includes_yaw_canonicalization(command):
    assert command("octant-export", "checkpoint=modelnet40").returncode == 0
    assert_same_logits(octant_cnn.load("modelnet40"), "model.onnx")


def test_random_rotations_reach_the_network_and_get_their_own_directory(command, monkeypatch):
    write_modelnet_hdf5(Path("data"))
    write_lines(Path("data/shape_names.txt"), octant_cnn.load("modelnet40").class_names)
    inputs = []

    def classify_shapes(network, clouds, *settings):
        inputs.append(np.stack(clouds))
        return np.eye(len(clouds), 40)

    monkeypatch.setattr("octant_cnn.tasks.classification.classify_shapes", classify_shapes)
    for is_rotated in "false", "true":
        arguments = "checkpoint=modelnet40", "dataset.root=data", f"test.random_turns={is_rotated}"
        assert command("octant-eval", *arguments).returncode == 0
    assert len(list(Path("outputs").iterdir())) == 2
    before, after = (xyz[..., 0] + 1j * xyz[..., 1] for xyz in inputs)
    rotations = (after / before)[:, :1]
    np.testing.assert_allclose(after, before * rotations / abs(rotations), atol=1e-4)
    np.testing.assert_array_equal(inputs[0][..., 2], inputs[1][..., 2])
    assert len(np.unique(rotations.round(3))) == len(rotations) > 1


def test_recorded_run_matches_the_weights():
    record = json.loads((RECORD / "run.json").read_text())
    model = octant_cnn.load("modelnet40")
    assert record["parameters"] == sum(p.numel() for p in model.network.parameters())
    assert record["data_description"] == model.card.trained_on


def test_real_meshes(real_data):
    model = octant_cnn.load("modelnet40")
    for path, prediction in model.predict(real_data / "formats/off").items():
        assert model.class_names[prediction.labels] == path.name.partition("_")[0]
