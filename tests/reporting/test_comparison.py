"""Tables of settings, marks of failure and paired tests, from generated run directories."""

import csv

import numpy as np
import pytest
from scipy import stats

from octant_cnn.reporting.predictions import SamplePrediction, write_predictions
from octant_cnn.reporting.sweep_report import Experiment, Job, write_sweep_report
from tests.reporting.run_directories import read_cell, read_cells, write_run, write_seeds

RATE = "recipe.learning_rate"


@pytest.fixture
def report(command, tmp_path, no_figures):
    """Runs the command without its charts, and returns its output and the rows of `sweep.csv`."""

    def run(*arguments):
        result = command("octant-report", f"input={tmp_path}", *arguments)
        assert result.returncode == 0, result.stderr
        with (tmp_path / "sweep.csv").open(newline="") as file:
            return result.stdout, list(csv.DictReader(file))

    return run


def write_rate(root, rate, accuracies, split="val", **changes):
    metrics = [{f"{split}/oa": value} for value in accuracies]
    return write_seeds(root, metrics, overrides=[f"{RATE}={rate}"] * bool(rate), **changes)


def test_validation_ranks_the_rows_and_a_default_is_read_from_the_config(report, tmp_path):
    best, second = [0.80, 0.82, 0.81], [0.70, 0.72, 0.74]
    write_rate(tmp_path, 0.03, [0.6])
    write_rate(tmp_path, 0.006, best)
    for directory in write_rate(tmp_path, None, second):
        (directory / "config.yaml").write_text("recipe: {learning_rate: 0.001}")
    output, rows = report()
    assert [(row[RATE], row["rank"]) for row in rows] == [
        ("0.006", "1"),
        ("0.001", "2"),
        ("0.03", "3"),
    ]
    interval = [float(rows[0][f"val/oa_ci_{end}"]) for end in ("low", "high")]
    assert interval == pytest.approx(stats.ttest_1samp(best, 0).confidence_interval())
    assert rows[2]["val/oa_ci_low"] == ""
    low, high = 100 * np.array(stats.ttest_ind(best, second, equal_var=False).confidence_interval())
    assert f"by 9.0 points (95% interval {low:+.1f} to {high:+.1f}), which is more than" in output


def test_test_metrics_alone_name_no_winner(report, tmp_path):
    for rate, accuracy in ((0.001, 0.7), (0.006, 0.9), (0.03, 0.8)):
        write_rate(tmp_path, rate, [accuracy], "test")
    output, rows = report()
    assert [(row[RATE], row["rank"]) for row in rows] == [
        ("0.001", ""),
        ("0.006", ""),
        ("0.03", ""),
    ]
    assert "Best" not in output
    assert "Table 1." in output
    assert "Table 6." not in output  # it would hold only the row of Table 1


def test_test_metrics_do_not_change_the_ranking(report, tmp_path):
    for rate, validation, test in ((0.001, 0.7, 0.9), (0.006, 0.8, 0.6)):
        write_run(tmp_path, {"val/oa": validation, "test/oa": test}, overrides=[f"{RATE}={rate}"])
    assert [row[RATE] for row in report()[1]] == ["0.006", "0.001"]


def test_runs_validated_on_different_folds_are_not_ranked(report, tmp_path):
    for area in (1, 2):
        write_run(tmp_path, {"val/miou": area / 10}, task="semseg", test_area=area)
    output, rows = report()
    assert "validated on different data" in output
    assert [(row["dataset.test_area"], row["rank"]) for row in rows] == [("1", ""), ("2", "")]


def test_swept_text_stays_text_and_a_users_own_csv_is_kept(report, command, tmp_path):
    for value in ("=1+1", "<b>", "-0.5"):
        write_run(tmp_path, {"val/oa": 0.5}, overrides=[f"key={value}"])
    output, rows = report()
    assert "3 rows tie" in output
    assert {row["key"] for row in rows} == {"'=1+1", "<b>", "-0.5"}
    assert "<b>" not in (tmp_path / "report.html").read_text()
    (tmp_path / "sweep.csv").write_text("mine")
    assert "sweep.csv was not written by" in command("octant-report", f"input={tmp_path}").stderr
    assert (tmp_path / "sweep.csv").read_text() == "mine"


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("baseline", ["model=pointnet", "model=octant_resnet"])
def test_experiment_writes_its_table_with_or_without_its_baseline_row(
    tmp_path, capsys, caplog, baseline
):
    jobs = [
        Job({"model": model}, [], write_run(tmp_path, accuracy, model=model).resolve())
        for model, accuracy in (("dgcnn", 0.9), ("pointnet", 0.8))
    ]
    write_sweep_report(tmp_path, jobs, Experiment("baselines", baseline=baseline))
    has_baseline = baseline == "model=pointnet"
    assert ("+10.00" in capsys.readouterr().out) == has_baseline
    assert ("matches no row" in caplog.text) != has_baseline
    assert "| dgcnn | 90.0 |" in (tmp_path / "report.md").read_text(encoding="utf-8")


def test_the_requested_table_starts_the_report(report, tmp_path):
    for ablation in ([], ["knn"], ["mlp"]):
        write_run(tmp_path, 0.9, ablation=ablation)
    report("table=table7")
    assert (tmp_path / "report.html").read_text().partition("<h2>")[2].startswith("Table 7.")


@pytest.mark.parametrize(
    ("macc", "history", "cause"),
    [
        (0.54, [(2, 0.5), (1, 0.9)], "guessing gives 50.0%"),
        (0.8, [(2, 0.6), (1, 0.6), (3, 0.6)], "train/loss went from 2 to 3"),
        (0.8, [(2, 0.1), (1, 0.4)], "another run reaches 90.0%"),
        (0.56, [(2, 0.1), (1, 0.5)], None),
    ],
)
def test_network_that_failed_to_learn_decides_no_claim(report, tmp_path, macc, history, cause):
    def write(ablation, macc, history, accuracies):
        classes = {"test/macc": macc, "test/accuracy/a": macc, "test/accuracy/b": macc}
        metrics = [{"test/oa": accuracy} | classes for accuracy in accuracies]
        lines = [f"{epoch},{loss},{value}" for epoch, (loss, value) in enumerate(history, 1)]
        for directory in write_seeds(tmp_path, metrics, ablation=ablation):
            text = "\n".join(["epoch,train/loss,train/accuracy", *lines])
            (directory / "metrics.csv").write_text(text)

    write([], 0.9, [(2, 0.5), (1, 0.9)], [0.90, 0.91])
    write(["knn"], macc, history, [0.50, 0.51])
    output, _ = report()
    (claim,) = (c for c in read_cells(tmp_path, "claims") if c["row"].startswith("Octants beat"))
    note = read_cell(tmp_path, "table7", "A (k nearest)", "oAcc")["note"]
    if cause:
        assert (note, cause in output) == ("failed to learn", True)
        assert claim["verdict"].startswith("undecided")
    else:
        assert (note, claim["verdict"]) == ("", "confirmed")


def test_paired_test_of_classifiers_is_mcnemars(command, tmp_path):
    scores = {"a": [1] * 9 + [0] + [1] * 10, "b": [0] * 9 + [1] + [1] * 10, "short": [1]}
    for name, values in scores.items():
        write_predictions(tmp_path / name, [SamplePrediction("x", v, "y", 0.5) for v in values])
    arguments = ("octant-report", f"input={tmp_path}/a")
    output = command(*arguments, f"against={tmp_path}/b").stdout.split()
    assert {"95.00", "55.00", "+40.00", f"{2 * (1 + 10) / 2**10:.3g}"} <= set(output)
    assert "different samples" in command(*arguments, f"against={tmp_path}/short").stderr
    assert "has no predictions.csv" in command(*arguments, f"against={tmp_path}").stderr
