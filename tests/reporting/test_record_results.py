"""`python -m experiments.record`, and the report that its records give."""

import json
import re
import sys

import pytest

from experiments.record import main, record_results
from octant_cnn.errors import InputError
from octant_cnn.reporting.table_figures import render_table_figures
from tests.reporting.run_directories import (
    read_cell,
    write_complexity,
    write_history,
    write_run,
    write_study,
)

pytestmark = pytest.mark.usefixtures("no_figures")


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.glob("*/*"))


def test_only_the_records_of_finished_runs_are_copied(tmp_path, monkeypatch):
    source, results = tmp_path / "outputs", tmp_path / "results"
    confusion = (["a", "b"], [[1, 2], [3, 4]])
    shapes = write_run(source, 0.9, name="deep/shapes", confusion=confusion)
    rooms = write_run(source, {"test/miou": 0.5}, name="rooms", task="semseg", confusion=confusion)
    (write_run(source, 0.9, name="unfinished", seed=1) / "metrics.json").unlink()
    write_complexity(source / "complexity")
    for directory in (shapes, rooms):
        write_history(directory)
        (directory / "config.yaml").write_text(f"output_dir: {source}")
    monkeypatch.setattr(sys, "argv", ["record", str(source), "--results-directory", str(results)])
    for _ in range(2):
        main()
        assert list_files(results) == [
            "complexity/complexity.json",
            *(f"rooms/{name}" for name in ("confusion.json", "metrics.csv", "metrics.json")),
            "rooms/run.json",
            *(f"shapes/{name}" for name in ("metrics.csv", "metrics.json", "run.json")),
        ]
    for name in ("run.json", "metrics.json", "metrics.csv"):
        assert (results / "shapes" / name).read_bytes() == (shapes / name).read_bytes()
    assert "90.0 (n=1)" in (results / "report.md").read_text(encoding="utf-8")


def test_an_existing_record_is_never_replaced(tmp_path, caplog):
    results = tmp_path / "results"
    write_run(results, 0.9, name="run")
    write_run(tmp_path / "repeated", 0.1, name="run")
    write_run(tmp_path / "other_code", 0.5, name="run", code_fingerprints=["b" * 16])
    record_results(tmp_path / "repeated", results)
    assert "kept run, which is the same run with other metrics" in caplog.text
    record_results(tmp_path / "other_code", results)
    metrics = {p.parent.name: json.loads(p.read_text()) for p in results.glob("*/metrics.json")}
    assert metrics == {"run": {"test/oa": 0.9}, "run-2": {"test/oa": 0.5}}


def test_absolute_paths_in_overrides_are_shortened(tmp_path):
    overrides = ["dataset.detections='/home/me/Vol (2)/val.txt'", "init_from=~/runs/model.pt"]
    write_run(tmp_path / "outputs", 0.9, name="run", overrides=[*overrides, "points=256"])
    record_results(tmp_path / "outputs", tmp_path / "results")
    cell = read_cell(tmp_path / "results", "table1", "Octant-CNN", "oAcc")
    assert cell["overrides"] == "dataset.detections=val.txt init_from=model.pt points=256"


def test_a_path_that_cannot_be_shortened_is_rejected_before_any_copy(tmp_path):
    write_run(tmp_path / "outputs", 0.9, name="a")
    write_run(tmp_path / "outputs", 0.9, name="b", overrides=["files=[/home/me/a,b]"])
    with pytest.raises(InputError, match="no absolute path"):
        record_results(tmp_path / "outputs", tmp_path / "results")
    assert not (tmp_path / "results").exists()


def test_a_source_without_runs_is_rejected(tmp_path):
    with pytest.raises(InputError, match="holds no finished run"):
        record_results(tmp_path, tmp_path / "results")


def test_records_rebuild_all_eleven_tables_with_their_curves(tmp_path, monkeypatch):
    monkeypatch.setattr("octant_cnn.reporting.page.render_table_figures", render_table_figures)
    for directory in write_study(tmp_path / "outputs", 63):  # one seed of every table
        if directory.name.startswith("semseg"):
            write_history(directory, epochs=3)
    record_results(tmp_path / "outputs", tmp_path / "results")
    page = (tmp_path / "results" / "report.html").read_text(encoding="utf-8")
    sections = dict(re.findall(r"<h2>Table (\d+)\.(.*?)</section>", page, re.DOTALL))
    assert list(sections) == [str(number) for number in range(1, 12)]
    assert not any(">missing<" in section for section in sections.values())
    assert all("interval over seeds" in section for section in sections.values())
    assert [number for number, section in sections.items() if "Learning" in section] == ["3"]
