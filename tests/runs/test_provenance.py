"""The record of a source tree that is neither installed nor a git checkout."""

import json
from importlib import metadata

import pytest

from octant_cnn.runs import provenance


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("commit", [None, "0123abcd"])
def test_copied_source_tree_trains(commit, command, tmp_path, monkeypatch):
    get_version = metadata.version
    monkeypatch.setattr(provenance, "__file__", str(tmp_path / "src/octant_cnn/runs/provenance.py"))
    monkeypatch.setattr(
        metadata, "version", lambda name: get_version(name.replace("octant-cnn", "not-installed"))
    )
    monkeypatch.setenv("OCTANT_COMMIT", commit or "")
    smoke = ("dataset=demo", "budget=smoke", "dataset.limit=8", "trainer.max_epochs=1")
    assert command("octant-train", *smoke, f"output_dir={tmp_path}").returncode == 0
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["commit"] == commit
    assert "torch" in record["versions"]
    assert "octant-cnn" not in record["versions"]
