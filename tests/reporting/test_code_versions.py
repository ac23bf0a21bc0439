"""Runs of different code are kept apart, and every format names the code of each row."""

import re

import pytest

from octant_cnn.reporting.report import write_report
from tests.reporting.run_directories import (
    read_cell,
    read_cells,
    write_complexity,
    write_run,
    write_seeds,
)

pytestmark = pytest.mark.usefixtures("no_figures")

OLD = {"code_fingerprints": ["a" * 16], "commit": "1" * 40}
NEW = {"code_fingerprints": ["b" * 16], "commit": "2" * 40 + "-dirty"}


def read_text_formats(directory, capsys):
    paths = [directory / f"report.{suffix}" for suffix in ("html", "md", "tex")]
    return [capsys.readouterr().out, *(path.read_text(encoding="utf-8") for path in paths)]


def read_means(directory, table, column):
    cells = read_cells(directory, table)
    return {c["row"]: float(c["mean"]) for c in cells if c["mean"] and c["column"] == column}


def test_runs_with_equal_id_and_different_code_are_separate_series(tmp_path, capsys):
    write_seeds(tmp_path, [0.80, 0.82], **OLD)
    write_seeds(tmp_path, [0.90, 0.92], **NEW)
    write_run(tmp_path, 0.5, seed=2, code_fingerprints=["a" * 16, "b" * 16])
    write_report(tmp_path)
    assert read_means(tmp_path, "table1", "oAcc") == {
        "Octant-CNN, code aaaaaaaa": 81,
        "Octant-CNN, code bbbbbbbb": 91,
        "Octant-CNN, code aaaaaaaa+bbbbbbbb": 50,
    }
    cell = read_cell(tmp_path, "table1", "Octant-CNN, code bbbbbbbb", "oAcc")
    assert (cell["code"], cell["commit"]) == ("bbbbbbbb", "22222222-dirty")
    for text in read_text_formats(tmp_path, capsys):
        assert re.search(r"81\.0 .*aaaaaaaa.*11111111", text)
        assert re.search(r"91\.0 .*bbbbbbbb.*22222222-dirty", text)


def test_one_fingerprint_is_averaged_across_commits_and_named_in_the_heading(tmp_path, capsys):
    write_run(tmp_path, 0.80, name="a", **OLD)
    write_run(tmp_path, 0.82, name="b", seed=1, **OLD | {"commit": "3" * 40})
    write_report(tmp_path)
    assert read_means(tmp_path, "table1", "oAcc") == {"Octant-CNN": 81}
    for text in read_text_formats(tmp_path, capsys):
        assert "code: aaaaaaaa; commit: 11111111 / 33333333" in text
        assert not re.search(r"81\.0 .*aaaaaaaa", text)


def test_records_without_fingerprints_are_grouped_by_commit(tmp_path):
    write_seeds(tmp_path, [0.80, 0.82], code_fingerprints=[], commit="1" * 40)
    write_run(tmp_path, 0.9, seed=2, code_fingerprints=[], commit="2" * 40)
    write_run(tmp_path, 0.7, seed=3, code_fingerprints=[], commit=None)
    write_report(tmp_path)
    assert read_means(tmp_path, "table1", "oAcc") == {
        "Octant-CNN, commit 11111111": 81,
        "Octant-CNN, commit 22222222": 90,
        "Octant-CNN, commit unrecorded": 70,
    }


def test_difference_uses_the_baseline_of_the_same_code(tmp_path):
    write_seeds(tmp_path, [0.80, 0.82], **OLD)
    write_seeds(tmp_path, [0.90, 0.92], **NEW)
    write_seeds(tmp_path, [0.70, 0.72], ablation=["knn"], **NEW)
    write_report(tmp_path)
    cell = read_cell(tmp_path, "table7", "A (k nearest)", "oAcc")
    assert cell["baseline"] == "B (8 octants), code bbbbbbbb"
    assert (float(cell["difference"]), cell["verdict"]) == (pytest.approx(-20), "lower")


def test_difference_across_code_versions_is_marked_and_unpaired(tmp_path):
    write_seeds(tmp_path, [0.90, 0.92], **OLD)
    write_seeds(tmp_path, [0.70, 0.721], ablation=["no_voting"], **NEW)
    write_report(tmp_path)
    cell = read_cell(tmp_path, "table5", "C (+ residual)", "oAcc")
    assert cell["verdict"] == "lower (different code)"


def test_folds_of_different_code_are_not_summed(tmp_path, capsys):
    options = {"task": "semseg", "confusion": (["a", "b"], [[1, 2], [3, 4]])}
    for area in range(1, 7):
        code = OLD if area < 6 else NEW
        write_run(tmp_path, {"test/miou": 0.5}, test_area=area, **options, **code)
    write_report(tmp_path)
    assert read_means(tmp_path, "table3", "mIoU") == {}
    assert "Octant-CNN, code aaaaaaaa: seed 0 lacks fold 6." in capsys.readouterr().out


def test_angles_of_different_code_are_not_averaged(tmp_path):
    write_run(tmp_path, 0.9, ablation=["no_voting"], **OLD)
    for angle in (30, 60, 90, 180):
        write_run(tmp_path, 0.8, ablation=["no_voting", f"turn_{angle}"], **NEW)
    write_report(tmp_path)
    assert read_means(tmp_path, "table10", "mean") == {}
    assert list(read_means(tmp_path, "table10", "0°").values()) == [90]


def test_timings_of_different_code_are_not_averaged(tmp_path):
    write_complexity(tmp_path / "a", latency_ms=40.0, **OLD)
    write_complexity(tmp_path / "b", latency_ms=20.0, **NEW)
    write_report(tmp_path)
    assert read_means(tmp_path, "table11", "latency (ms)") == {
        "Octant-CNN, code aaaaaaaa": 40,
        "Octant-CNN, code bbbbbbbb": 20,
    }
