import json

import numpy as np
import pytest

import octant_cnn
from tests.data.layouts import edit_hdf5, write_modelnet_hdf5

SMOKE = ("dataset=demo", "budget=smoke")
MAIN_METRICS = {
    "cls": {"test/oa", "test/macc"},
    "partseg": {"test/instance_miou", "test/class_miou"},
    "semseg": {"test/oa", "test/macc", "test/miou"},
    "det": {"test/Car/3d/R11/moderate", "test/Car/3d/R40/moderate", "train/iou_3d/Car"},
}
FIGURES = {
    "cls": {"curves", "confusion", "mistakes", "neighbors"},
    "partseg": {"curves", "parts"},
    "semseg": {"curves", "confusion", "rooms"},
    "det": {"curves", "boxes"},
}


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


@pytest.mark.parametrize("model", ["octant_cnn", "pointnet", "pointnet2", "pointsift"])
@pytest.mark.parametrize("task", MAIN_METRICS)
def test_every_model_trains_tests_saves_and_reloads(command, tmp_path, request, task, model):
    if not (draws := model == "octant_cnn"):
        request.getfixturevalue("no_figures")
    run, evaluation = tmp_path / "run", tmp_path / "again"
    recipe = "recipe=modern" if model in ("octant_cnn", "pointnet2") else "recipe=paper"
    result = command(
        "octant-train", f"task={task}", f"model={model}", recipe, *SMOKE, f"output_dir={run}"
    )
    assert result.returncode == 0, result.stderr
    assert {"config.yaml", "model.pt", "last.ckpt", "metrics.csv"} < {p.name for p in run.iterdir()}
    assert MAIN_METRICS[task] <= set(read_metrics(run))
    assert all(0 <= value <= 1 for value in read_metrics(run).values())
    record = json.loads((run / "run.json").read_text())
    assert record["flops"] > record["parameters"]
    if draws:
        assert {path.stem for path in run.glob("*.png")} == FIGURES[task]
        request.getfixturevalue("no_figures")

    result = command("octant-eval", f"checkpoint={run / 'model.pt'}", f"output_dir={evaluation}")
    assert result.returncode == 0, result.stderr
    assert read_metrics(evaluation) == {
        k: v for k, v in read_metrics(run).items() if k.startswith("test/")
    }
    if task == "det":
        assert len(list((run / "results").iterdir())) == 5
        return
    loaded = octant_cnn.load(run / "model.pt")
    points = np.random.default_rng(0).random((300, 6 if task == "semseg" else 3))
    prediction = loaded.predict(points, **{"category": 0} if task == "partseg" else {})
    assert np.shape(prediction.labels) == (() if task == "cls" else (300,))
    assert prediction.probabilities.sum(axis=-1) == pytest.approx(1, abs=1e-4)


@pytest.mark.usefixtures("no_figures")
def test_training_learns(command, tmp_path):
    longer = ("dataset.limit=256", "epoch_size=256", "trainer.max_epochs=10", "recipe=modern")
    command("octant-train", *SMOKE, *longer, f"output_dir={tmp_path}")
    assert read_metrics(tmp_path)["test/oa"] > 0.4  # chance is 1 in 8


@pytest.mark.usefixtures("no_figures")
def test_tuning_evaluates_validation_data_and_not_the_test_set(command, tmp_path):
    tuning = ("dataset.val_fraction=0.25", "test.enabled=false")
    command("octant-train", *SMOKE, *tuning, f"output_dir={tmp_path}")
    assert {key.partition("/")[0] for key in read_metrics(tmp_path)} == {"val"}


@pytest.mark.usefixtures("no_figures")
def test_record_counts_flops_of_one_sample(command, tmp_path):
    sizes = ("model.cls.encoder.t_net=false", "~model.cls.encoder.feature_t_net_after")
    command("octant-train", *SMOKE, "model=pointnet", *sizes, f"output_dir={tmp_path}")
    # At this budget: 128 points through widths 8, 8, 8, 16, 32, then a head of 32, 32, 8.
    multiply_adds = 128 * (3 * 8 + 8 * 8 + 8 * 8 + 8 * 16 + 16 * 32) + 2 * 32 * 32 + 32 * 8
    assert json.loads((tmp_path / "run.json").read_text())["flops"] == 2 * multiply_adds


def assert_rejected(result, cause):
    assert result.returncode != 0
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("sed=1", "sed"),
        ("task=classify", "task/classify"),
        ("+recipe.momentum=1", "no setting 'recipe.momentum'"),
        ("recipe.augment.spin=1", "no setting 'recipe.augment.spin'"),
        ("batch_size=many", "batch_size='many'"),
        ("seed=-1", "seed=-1"),
        ("trainer.max_epoch=3", "trainer.max_epoch: Lightning's Trainer has no such argument"),
        ("trainer.precision=half", "trainer.precision=half"),
        ("dataset=s3dis", "dataset=s3dis does not serve task=cls"),
        ("dataset=modelnet40", "dataset=demo"),
        ("task=det ablation=no_voting", "has no meaning for task=det"),
        ("task=semseg ablation=turn_30", "has no meaning for task=semseg"),
        ("task=semseg dataset.test_area=7", "expected Area_7"),
        ("test.enabled=false", "nothing is evaluated"),
    ],
)
def test_invalid_settings_are_rejected_before_a_directory_is_created(
    command, tmp_path, overrides, cause
):
    assert_rejected(
        command("octant-train", *SMOKE, *overrides.split(), f"output_dir={tmp_path}/run"), cause
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda path: path.unlink(), "missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "truncated"),
        (lambda path: edit_hdf5(path, "data", lambda data: data * np.nan), "NaN"),
        (lambda path: edit_hdf5(path, "label", lambda label: label + 3), "label"),
    ],
)
def test_corrupt_data_is_reported_before_training(command, tmp_path, corrupt, cause):
    write_modelnet_hdf5(tmp_path / "data")
    corrupt(tmp_path / "data" / "ply_data_test0.h5")
    result = command("octant-train", f"dataset.root={tmp_path}/data", f"output_dir={tmp_path}/run")
    assert_rejected(result, "ply_data_test0.h5")
    assert cause in result.stderr.replace(str(tmp_path), "")
    assert not (tmp_path / "run").exists()


def test_fast_help_equals_hydra_help(command):
    fast_help, hydra_help = (
        command("octant-train", "--help"),
        command("octant-train", "seed=0", "--help"),
    )
    assert "budget: cpu, full, smoke" in fast_help.stdout
    assert (fast_help.returncode, fast_help.stdout) == (0, hydra_help.stdout)
