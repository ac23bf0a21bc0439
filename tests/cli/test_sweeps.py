"""Multiruns through the real command. The expected values come from the runs' own files."""

import csv
import json
from statistics import fmean

import pytest
import yaml
from omegaconf import OmegaConf
from scipy import stats

from octant_cnn.runs import parallel_jobs
from tests.runs.processes import SMOKE

pytestmark = pytest.mark.usefixtures("no_figures")

TINY = (*SMOKE, "model=pointnet", "recipe=modern", "trainer.max_epochs=3")
TUNING = ("dataset.val_fraction=0.4", "test.enabled=false")
RATE = "recipe.learning_rate"


def read_rows(directory):
    with (directory / "sweep.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def read_accuracies(directory):
    """Each run's `val/oa`, by its learning rate."""
    accuracies = {}
    for path in directory.glob("*/metrics.json"):
        config = yaml.safe_load(path.with_name("config.yaml").read_text())
        accuracies.setdefault(config["recipe"]["learning_rate"], []).append(
            json.loads(path.read_text())["val/oa"]
        )
    return accuracies


def test_sweep_ranks_its_rows_and_the_report_command_agrees(command, tmp_path):
    sweep = ("-m", f"{RATE}=0.03,0.001", "seed=0,1", *TINY, *TUNING, f"output_dir={tmp_path}")
    result = command("octant-train", *sweep)
    assert result.returncode == 0, result.stderr
    accuracies, rows = read_accuracies(tmp_path), read_rows(tmp_path)
    worse, best = sorted(accuracies, key=lambda rate: fmean(accuracies[rate]))
    ranking = [(float(row[RATE]), row["rank"], row["n"]) for row in rows]
    assert ranking == [(best, "1", "2"), (worse, "2", "2")]
    assert "seed" not in rows[0]
    assert float(rows[0]["val/oa"]) == pytest.approx(fmean(accuracies[best]))
    assert float(rows[1]["val/oa_std"]) == pytest.approx(stats.tstd(accuracies[worse]))
    answer = f"Best val/oa: {RATE}={best}, at {100 * fmean(accuracies[best]):.1f}%."
    assert answer in result.stdout
    assert answer in (tmp_path / "report.html").read_text()

    (tmp_path / "sweep.csv").unlink()
    assert answer in command("octant-report", f"input={tmp_path}").stdout
    assert [row["val/oa"] for row in read_rows(tmp_path)] == [row["val/oa"] for row in rows]


def test_optuna_maximises_the_validation_metric_and_outlives_a_failed_trial(command, tmp_path):
    search = ("-m", "hydra/sweeper=optuna", *TINY, f"output_dir={tmp_path}")
    grid = ("hydra/sweeper/sampler=grid", f"{RATE}=0.001,1e30,0.03")
    result = command("octant-train", *search, *grid, *TUNING)
    assert "1 of 3 jobs failed" in result.stderr
    accuracies = read_accuracies(tmp_path)
    (path,) = tmp_path.glob(".sweeps/*/optimization_results.yaml")
    best = yaml.safe_load(path.read_text())
    assert [best["best_value"]] == max(accuracies.values()) > min(accuracies.values())
    assert read_rows(tmp_path)[2]["note"] == "1 failed job"

    result = command("octant-train", *search, f"{RATE}=interval(0.001,0.03)")
    assert (result.returncode, result.stderr.count("never optimises a test metric")) == (1, 1)
    result = command("octant-train", *search, "hydra.sweeper.direction=minimize")
    assert (result.returncode, "to maximize" in result.stderr) == (1, True)


def test_joblib_launcher_keeps_each_jobs_output_in_its_log(command, tmp_path):
    launcher = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=1")
    sweep = ("-m", *launcher, "batch_size=1,4", *TINY, f"output_dir={tmp_path}")
    result = command("octant-train", *sweep)
    assert "Job 0 failed: batch_size=1\nJob 1 finished: batch_size=4" in result.stdout
    (log,) = tmp_path.glob(".sweeps/*/1/job.log")
    assert "overall accuracy" in log.read_text()
    assert "overall accuracy" not in result.stdout
    assert [(row["batch_size"], row["n"]) for row in read_rows(tmp_path)] == [
        ("1", "0"),
        ("4", "1"),
    ]


def test_each_worker_gets_its_own_gpu_until_all_are_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    locks, devices = [], []
    for accelerator in ("auto", "auto", "cuda", "cpu"):
        config = OmegaConf.create({"trainer": {"accelerator": accelerator, "devices": 1}})
        parallel_jobs._acquire_worker_index.cache_clear()  # as in a new process
        parallel_jobs.assign_gpu(config, tmp_path)
        locks.append(parallel_jobs._acquire_worker_index(tmp_path))
        devices.append(config.trainer.devices)
    assert devices == [[0], [1], [0], 1]
