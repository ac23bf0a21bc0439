import subprocess
import sys

import pytest

from tests.reporting.run_directories import read_cell, write_run, write_seeds

pytestmark = pytest.mark.usefixtures("no_figures")

FILES = ["report.csv", "report.html", "report.md", "report.tex"]


def test_command_reports_without_the_training_libraries(tmp_path):
    write_seeds(tmp_path, [0.9, 0.92])
    (write_run(tmp_path, 0.1, seed=2, name="stopped") / "metrics.json").unlink()
    script = (
        "import sys; from octant_cnn.cli.report import main; main();"
        "assert not {'torch', 'pytorch_lightning', 'hydra'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", script, f"input={tmp_path}"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    assert "91.0 ± 1.4 (n=2)" in result.stdout
    assert "warning: skipped stopped: unfinished" in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir() if path.is_file()) == FILES


def test_a_second_report_replaces_the_first(command, tmp_path):
    for seed in range(2):
        write_run(tmp_path, 0.9, seed=seed)
        assert command("octant-report", f"input={tmp_path}").returncode == 0
    assert read_cell(tmp_path, "table1", "Octant-CNN", "oAcc")["n"] == "2"


def test_csv_of_the_previous_release_is_replaced_and_its_columns_keep_their_order(
    command, tmp_path
):
    previous_header = (
        "table,row,column,metric,status,mean,std,n,paper,baseline,difference,ci_low,ci_high,"
        "verdict,dataset,data,fingerprint,recipe,budget,epochs,overrides,hardware,note"
    )
    (tmp_path / "report.csv").write_text(previous_header + "\n")
    write_run(tmp_path, 0.9)
    assert command("octant-report", f"input={tmp_path}").returncode == 0
    assert (tmp_path / "report.csv").read_text().startswith(previous_header + ",code,commit")


@pytest.mark.parametrize("name", FILES)
def test_a_users_own_file_is_kept(command, tmp_path, name):
    write_run(tmp_path, 0.9)
    (tmp_path / name).write_text("my thesis")
    result = command("octant-report", f"input={tmp_path}")
    assert result.returncode == 1
    assert f"{name} was not written by octant-report" in result.stderr
    assert [path.read_text() for path in tmp_path.glob("report.*")] == ["my thesis"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["input={}"], "holds no finished run"),
        (["input={}/absent"], "is not a directory"),
        (["input={}", "table=table12"], "unknown table 'table12'"),
    ],
)
def test_invalid_input_gives_an_error(command, tmp_path, arguments, message):
    result = command("octant-report", *(argument.format(tmp_path) for argument in arguments))
    assert result.returncode == 1
    assert message in result.stderr
    assert not list(tmp_path.iterdir())
