import itertools
import json
from pathlib import Path

import pytest
import torch
import yaml

from octant_cnn.runs.config import CONFIG_DIR
from octant_cnn.runs.identity import select_distinguishing_overrides
from octant_cnn.tasks.base import Task
from tests.reporting.run_directories import list_table_runs

pytestmark = pytest.mark.usefixtures("no_figures")


def run_table(command, directory, table_number, *overrides):
    smoke = ("dataset=demo", "budget=smoke", f"output_dir={directory}")
    return command("octant-train", f"experiment=table{table_number}", *smoke, *overrides)


@pytest.fixture
def trainings(monkeypatch):
    """Grows by one for each network that takes a first training step."""
    started, step = [], Task.training_step

    def record_first_step(self, batch, batch_idx):
        started.extend([self.card] * (self.global_step == 0))
        return step(self, batch, batch_idx)

    monkeypatch.setattr(Task, "training_step", record_first_step)
    return started


@pytest.mark.parametrize("table_number", range(1, 11))
def test_an_experiment_sweeps_exactly_the_rows_of_its_table(table_number):
    config = yaml.safe_load(Path(CONFIG_DIR, "experiment", f"table{table_number}.yaml").read_text())
    params = {"model": "octant_cnn", "ablation": "none", "dataset.test_area": "null"}
    params |= config["hydra"]["sweeper"]["params"]
    values = [
        yaml.safe_load(f"[{params[key]}]") for key in ("model", "ablation", "dataset.test_area")
    ]
    swept = set()
    for model, ablation, area in itertools.product(*values):
        names = set(ablation if isinstance(ablation, list) else [ablation]) - {"none"}
        skip = config["experiment"].get("skip", [])
        if not any(row["model"] == model and row["ablation"] in names for row in skip):
            swept.add((model, frozenset(names), area))
    rows = list_table_runs(f"table{table_number}")
    assert swept == {(row.model, frozenset(row.ablation), row.test_area) for row in rows}


def test_nothing_is_trained_twice(command, tmp_path, trainings):
    result = run_table(command, tmp_path, 5)
    assert result.returncode == 0, result.stderr
    assert "Table 5" in result.stdout
    assert "missing" not in result.stdout.partition("Table 5")[2]
    assert len(trainings) == 3  # the rows with and without voting share their weights
    voting, single = (
        torch.load(next(tmp_path.glob(f"cls-octant_cnn-{name}-*/model.pt")), weights_only=True)
        for name in ("demo", "no_voting-demo")
    )
    torch.testing.assert_close(voting["weights"], single["weights"], rtol=0, atol=0)
    assert (voting["preprocessing"]["votes"], single["preprocessing"]["votes"]) == (2, 1)

    assert run_table(command, tmp_path, 5).returncode == 0
    assert len(trainings) == 3
    assert run_table(command, tmp_path, 7).returncode == 0
    assert len(trainings) == 7  # four of its five rows are new


def test_seeds_pass_through_to_the_cells(command, tmp_path):
    # A row that an earlier command made, while naming a default value, still joins the table.
    run_table(command, tmp_path, 6, "ablation=none", "loss=recipe")
    result = run_table(command, tmp_path, 6, "seed=0,1")
    assert (tmp_path / "report.md").read_text().count("## Table 6") == 1
    assert result.stdout.partition("Table 6")[2].count("(n=2)") == 2
    run_metrics = [json.loads(path.read_text()) for path in tmp_path.glob("*-mlp-*/metrics.json")]
    mean = 100 * sum(metrics["test/oa"] for metrics in run_metrics) / 2
    assert f"{mean:.1f} ±" in result.stdout


def test_failed_row_does_not_stop_the_others(command, tmp_path):
    result = run_table(
        command, tmp_path, 7, "ablation=knn,none", "+model.cls.encoder.search_radii=[1,1,1]"
    )
    assert result.returncode == 1
    assert "1 of 2 jobs failed" in result.stderr
    table = result.stdout.partition("Table 7")[2]
    assert "missing" in table
    assert "(n=1)" in table


def test_table_11_is_measured_at_full_size_whatever_the_budget(command, tmp_path, trainings):
    result = run_table(command, tmp_path, 11, "model=pointnet2,octant_cnn")
    assert result.returncode == 0, result.stderr
    assert not trainings
    record = json.loads((tmp_path / "complexity-octant_cnn" / "complexity.json").read_text())
    assert record["flops"] == pytest.approx(2.44e9, rel=0.03)
    assert record["memory_mb"] > 4 * record["parameters"] / 1e6
    assert "4.31" in result.stdout.partition("Table 11")[2]


def test_several_experiments_in_one_command_are_rejected(command, tmp_path):
    result = run_table(command, tmp_path, "6,table7")
    assert (result.returncode, "experiment= cannot be swept" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("name", "expected"), [("table7", []), ("none", []), ("baselines", ["experiment=baselines"])]
)
def test_experiment_is_recorded_as_an_override_unless_it_is_the_papers(name, expected):
    assert select_distinguishing_overrides([f"experiment={name}", "seed=1"]) == expected
