import re

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from octant_cnn.reporting.record import RunRecord
from octant_cnn.reporting.report import write_report
from tests.reporting.run_directories import (
    read_cell,
    read_cells,
    write_complexity,
    write_run,
    write_seeds,
)

pytestmark = pytest.mark.usefixtures("no_figures")


def parse_floats(cell, *keys):
    return [float(cell[key]) for key in keys]


def test_cells_and_differences(tmp_path, capsys):
    full, knn = np.array([0.91, 0.915, 0.922]), np.array([0.89, 0.8961])
    write_seeds(tmp_path, full)
    write_seeds(tmp_path, knn, ablation=["knn"])
    write_report(tmp_path)
    cell = read_cell(tmp_path, "table7", "A (k nearest)", "oAcc")
    interval = stats.ttest_ind(100 * knn, 100 * full, equal_var=False).confidence_interval()
    expected = [89.305, 100 * knn.std(ddof=1), 2, 90.2, 100 * (knn.mean() - full.mean()), *interval]
    keys = ("mean", "std", "n", "paper", "difference", "ci_low", "ci_high")
    assert parse_floats(cell, *keys) == pytest.approx(expected)
    assert cell["verdict"] == "lower"
    assert read_cell(tmp_path, "table6", "A (MLP)", "oAcc")["status"] == "missing"
    assert read_cell(tmp_path, "table1", "Kd-Net", "oAcc")["status"] == "quoted"
    assert not read_cells(tmp_path, "table2")
    printed = " ".join(capsys.readouterr().out.split())
    assert (
        "A (k nearest) 89.3 ± 0.4 (n=2) 90.2 0.001 B (8 octants) 91.6 ± 0.6 (n=3) 91.9" in printed
    )
    assert f"-2.26 {interval.low:+.2f} to {interval.high:+.2f} -1.7 lower" in printed
    assert "PointNet missing 89.2" in printed


def test_parameters_and_flops_are_shown_beside_the_accuracy(tmp_path, capsys):
    write_run(tmp_path, 0.9, parameters=761_681, flops=123_456_789)
    write_run(tmp_path, 0.8, model="pointnet", parameters=3_470_000)
    write_report(tmp_path, only="table1")
    printed = " ".join(capsys.readouterr().out.split())
    assert "mAcc paper parameters (M) GFLOPs" in printed
    assert re.search(r"Octant-CNN 90.0 \(n=1\) 91.9 \S 88.7 0.762 0.123 ", printed)
    assert re.search(r"PointNet 80.0 \(n=1\) 89.2 \S 86.2 3.47 PointNet\+\+", printed)
    cell = read_cell(tmp_path, "table1", "Octant-CNN", "oAcc")
    assert (cell["parameters"], cell["flops"]) == ("761681", "123456789")
    assert read_cell(tmp_path, "table1", "PointNet", "oAcc")["flops"] == ""


def test_table_5_compares_consecutive_rows(tmp_path, capsys):
    write_run(tmp_path, 0.80, ablation=["no_fusion", "no_voting"])
    write_run(tmp_path, 0.79, ablation=["no_residual", "no_voting"])
    write_run(tmp_path, 0.77, ablation=["no_voting"])
    write_run(tmp_path, 0.90)
    write_report(tmp_path, only="table5")
    cells = [cell for cell in read_cells(tmp_path, "table5") if cell["baseline"]]
    differences = {
        cell["row"][0] + cell["baseline"][0]: float(cell["difference"]) for cell in cells
    }
    assert differences == pytest.approx({"AB": 1, "BC": 2, "CD": -13})
    printed = " ".join(capsys.readouterr().out.split())
    assert re.search(r"B \(\+ fusion\) against C \(\+ residual\) \+2.00 \S -0.3 ", printed)


def test_table_7_compares_the_nearest_neighbours_with_octants_under_the_same_mlp(tmp_path):
    write_run(tmp_path, 0.90)
    write_run(tmp_path, 0.80, ablation=["mlp"])
    write_run(tmp_path, 0.83, ablation=["knn", "mlp"])
    write_report(tmp_path)
    cell = read_cell(tmp_path, "table7", "k nearest, MLP (ours)", "oAcc")
    assert (float(cell["difference"]), cell["paper"]) == (pytest.approx(3), "")


def test_rows_on_the_same_weights_are_paired_by_seed(tmp_path):
    full, without_voting = [0.80, 0.90, 0.85], [0.795, 0.896, 0.844]
    for seed in range(3):
        write_run(tmp_path, full[seed], name=f"a{seed}", seed=seed)
        write_run(
            tmp_path, without_voting[seed], name=f"b{-seed % 3}", seed=seed, ablation=["no_voting"]
        )
    write_report(tmp_path)
    cell = read_cell(tmp_path, "table5", "C (+ residual)", "oAcc")
    expected = 100 * np.array(stats.ttest_rel(without_voting, full).confidence_interval())
    assert parse_floats(cell, "ci_low", "ci_high") == pytest.approx(expected)
    assert cell["verdict"] == "lower (paired)"


@pytest.mark.parametrize(
    "other",
    [
        {"recipe": "modern"},
        {"budget": "smoke"},
        {"dataset": "demo"},
        {"data_fingerprint": "changed"},
        {"overrides": ["trainer.max_epochs=3"]},
    ],
)
def test_each_setting_has_its_own_table(tmp_path, other):
    write_run(tmp_path, 0.9)
    write_run(tmp_path, 0.5, seed=1, **other)
    write_run(tmp_path, 0.4, ablation=["knn"], **other)
    write_report(tmp_path)
    cells = read_cells(tmp_path, "table7")
    assert sorted(cell["mean"] for cell in cells if cell["mean"]) == ["40", "50", "90"]
    (compared,) = [cell for cell in cells if cell["difference"]]
    assert compared["difference"] == "-10"
    assert "n=1 gives no interval" in compared["verdict"]
    assert "".join(*other.values()) in compared.values()


def read_measured_cells(directory):
    return {(c["overrides"], c["mean"]) for c in read_cells(directory, "table7") if c["mean"]}


def test_override_that_leaves_the_series_id_unchanged_does_not_split_a_table(tmp_path):
    write_run(tmp_path, 0.9)
    for directory in (write_run(tmp_path, 0.8, seed=1), write_run(tmp_path, 0.4, ablation=["knn"])):
        record = RunRecord.read(directory)
        record.model_copy(update={"overrides": ["loss=recipe"]}).write(directory)
    write_report(tmp_path)
    assert read_measured_cells(tmp_path) == {("", "85"), ("", "40")}


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("recipe.learning_rate=1e-3", ""),
        ("recipe.learning_rate=0.002", "recipe.learning_rate=0.002"),
        ("test.voting=false", "test.voting=false"),  # only the ablation has set it
    ],
)
def test_override_that_the_other_configs_hold_does_not_split_a_table(tmp_path, override, expected):
    directory = write_run(tmp_path, 0.4, ablation=["no_voting"])
    (directory / "config.yaml").write_text("recipe: {learning_rate: 0.001}\ntest: {voting: false}")
    write_run(tmp_path, 0.9, overrides=[override])
    write_report(tmp_path)
    assert read_measured_cells(tmp_path) == {(expected, "90")}


def test_series_are_not_averaged_even_if_their_named_settings_agree(tmp_path):
    write_run(tmp_path, 0.9)
    write_run(tmp_path, 0.5, seed=1, unnamed_setting="wider")
    write_run(tmp_path, 0.4, ablation=["knn"])
    write_report(tmp_path)
    cells = read_cells(tmp_path, "table7")
    assert sorted(cell["mean"] for cell in cells if cell["mean"]) == ["40", "50", "90"]
    assert len({cell["row"] for cell in cells if cell["mean"]}) == 3
    assert not any(cell["difference"] for cell in cells)


def test_folds_are_summed_by_class_name_and_an_incomplete_seed_is_excluded(tmp_path, capsys):
    rng = np.random.default_rng(0)
    names = ["Ceiling", "chair", "table", "robot"]
    targets, predictions = [], []
    for area in range(1, 7):
        target = rng.choice(names[: 2 + area % 3], 40 * area**2)
        prediction = np.where(rng.random(len(target)) < area / 7, target, rng.choice(names))
        order = rng.permutation(names).tolist()
        confusion = order, metrics.confusion_matrix(target, prediction, labels=order)
        for seed in [0] if area in (2, 5) else [0, 1]:
            options = {"task": "semseg", "seed": seed, "test_area": area}
            write_run(tmp_path, {"test/miou": 0.1}, confusion=confusion, **options)
        targets += target.tolist()
        predictions += prediction.tolist()
    write_report(tmp_path)
    iou = 100 * metrics.jaccard_score(targets, predictions, labels=names, average=None)
    expected = dict(zip(["ceiling", *names[1:]], iou, strict=True))
    expected |= {"mIoU": iou.mean(), "oAcc": 100 * metrics.accuracy_score(targets, predictions)}
    cells = [cell for cell in read_cells(tmp_path, "table3") if cell["mean"]]
    assert {cell["column"]: float(cell["mean"]) for cell in cells} == pytest.approx(expected)
    assert {cell["n"] for cell in cells} == {"1"}
    assert "Octant-CNN: seed 1 lacks folds 2, 5." in capsys.readouterr().out
    assert read_cell(tmp_path, "other", "octant_cnn, area 3", "mIoU")["n"] == "2"


def test_rotation_table_takes_mean_and_variance_over_a_seeds_angles(tmp_path, capsys):
    accuracies = {0: 0.882, 30: 0.892, 60: 0.889, 90: 0.887, 180: 0.885}
    for angle, accuracy in accuracies.items():
        ablation = ["no_voting", f"turn_{angle}"] if angle else ["no_voting"]
        seeds = [accuracy] if angle == 90 else [accuracy, 0.5]
        write_seeds(tmp_path, seeds, model="pointsift", ablation=ablation)
    write_report(tmp_path)
    cells = [cell for cell in read_cells(tmp_path, "table10") if cell["row"] == "PointSIFT"]
    means = [69.1, 69.6, 69.45, 88.7, 69.25, 88.7, 0.116]
    assert [float(cell["mean"]) for cell in cells] == pytest.approx(means)
    assert [int(cell["n"]) for cell in cells] == [2, 2, 2, 1, 2, 1, 1]
    assert "PointSIFT: seed 1 lacks 90°." in capsys.readouterr().out


def test_angles_of_different_weights_are_not_joined(tmp_path):
    write_run(tmp_path, 0.9, ablation=["no_voting"])
    write_run(tmp_path, 0.8, ablation=["no_voting", "turn_30"], unnamed_setting="wider")
    write_report(tmp_path)
    assert len({cell["row"] for cell in read_cells(tmp_path, "table10") if cell["mean"]}) == 2


def test_part_and_detection_keys_reach_their_columns(tmp_path):
    write_run(tmp_path, {"test/instance_miou": 0.8, "test/iou/AIRPLANE": 0.7}, task="partseg")
    precisions = {"3d/R11/hard": 0.6, "3d/R40/hard": 0.5, "bev/R11/hard": 0.4}
    write_run(tmp_path, {f"test/Cyclist/{key}": v for key, v in precisions.items()}, task="det")
    write_report(tmp_path)
    cell = read_cell(tmp_path, "table2", "Octant-CNN", "airplane")
    assert parse_floats(cell, "mean", "paper") == [70, 83.9]
    (cell,) = [cell for cell in read_cells(tmp_path, "table4") if cell["mean"]]
    assert (cell["column"], cell["mean"], cell["paper"]) == ("Cyclist hard", "60", "54.26")


def test_complexity_has_a_table_for_each_machine(tmp_path, capsys):
    write_complexity(tmp_path / "a")
    write_complexity(tmp_path / "b", latency_ms=44.0)
    write_complexity(tmp_path / "c", latency_ms=3.0, hardware="GPU")
    write_report(tmp_path, only="table11")
    printed = " ".join(capsys.readouterr().out.split())
    assert "Octant-CNN 4.31 4.31 2.42 2.44 42.0 ± 2.8 (n=2) 55.0" in printed
    assert "Octant-CNN 4.31 4.31 2.42 2.44 3.0 (n=1) 55.0" in printed


def test_runs_outside_the_tables_are_listed_and_tuning_runs_are_not_averaged(tmp_path):
    write_seeds(tmp_path, [0.9, 0.91])
    write_seeds(tmp_path, [0.7, 0.72], ablation=["no_fusion", "knn"])
    write_run(tmp_path, {"val/oa": 0.123}, seed=2, name="tuned")
    write_report(tmp_path)
    assert read_cell(tmp_path, "table1", "Octant-CNN", "oAcc")["n"] == "2"
    cell = read_cell(tmp_path, "other", "octant_cnn + knn + no_fusion", "oAcc")
    assert parse_floats(cell, "mean", "difference") == pytest.approx([71, -19.5])
    listed = "| tuned | cls | octant_cnn |  | 2 | val/oa 12.3 | none (tuning) |"
    assert listed in (tmp_path / "report.md").read_text(encoding="utf-8")


def test_only_narrows_the_print_but_not_the_files(tmp_path, capsys):
    write_run(tmp_path, 0.5)
    write_run(tmp_path, 0.9, seed=1)
    write_report(tmp_path, only="table7")
    printed = capsys.readouterr().out
    assert re.findall(r"^Table \d+", printed, re.MULTILINE) == ["Table 7"]
    assert parse_floats(read_cell(tmp_path, "table1", "Octant-CNN", "oAcc"), "mean", "n") == [70, 2]
