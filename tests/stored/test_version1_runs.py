"""The command that made a run directory in format version 1 still finds it."""

import json
import shutil
from pathlib import Path

import pytest

from octant_cnn.reporting.history import read_history

pytestmark = pytest.mark.usefixtures("no_figures")

STORED = Path(__file__).parent / "version1"
COMMAND = ("octant-train", "task=cls", "dataset=demo", "budget=smoke", "trainer=cpu")
COMMAND += ("budget.width_range=[8,8]", "trainer.max_epochs=10")
RUN_DIRECTORY = Path("outputs/cls-octant_cnn-demo-paper-smoke-seed0-19814d12")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_half_trained_run_ends_as_it_did_in_version_1(command):
    shutil.copytree(STORED / "unfinished", RUN_DIRECTORY)
    assert "Resuming" in command(*COMMAND).stderr
    expected = read_history(STORED / "cls")
    for row, expected_row in zip(read_history(RUN_DIRECTORY), expected, strict=True):
        assert row["learning_rate"] == pytest.approx(expected_row["learning_rate"], rel=1e-6)
        assert row["train/loss"] == pytest.approx(expected_row["train/loss"], rel=0.01)
    record = json.loads((RUN_DIRECTORY / "run.json").read_text())
    assert len(record["code_fingerprints"]) == 2
    assert "already finished" in command(*COMMAND).stderr
    assert list(Path("outputs").glob("cls-*")) == [RUN_DIRECTORY]


def test_finished_run_is_reported_only_with_reuse(command):
    shutil.copytree(STORED / "cls", RUN_DIRECTORY)
    result = command(*COMMAND, f"output_dir={RUN_DIRECTORY}")
    assert result.returncode == 1
    assert "reuse=true" in result.stderr
    assert "already finished" in command(*COMMAND, "reuse=true").stderr

    assert "reuse=true" in command(*COMMAND).stderr
    (new_directory,) = set(Path("outputs").glob("cls-*")) - {RUN_DIRECTORY}
    assert "dither: 0.001" in (new_directory / "config.yaml").read_text()
