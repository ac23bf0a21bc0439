"""`octant-eval` never uses a training file of `dataset=folder` as a test file."""

import json
import shutil
from pathlib import Path

import laspy
import numpy as np
import pytest
import torch

from tests.cli.trained import train_model
from tests.data.terrain import generate_terrain, write_las

pytestmark = pytest.mark.usefixtures("no_figures")

# Each file has another power of two as its point count, so a total identifies the scored files.
POINT_COUNTS = {"a": 128, "b": 256, "c": 512, "new": 1024}


def write_scan(directory, name):
    arrays = generate_terrain(POINT_COUNTS[name], side=25)
    return write_las(directory / f"{name}.las", *(a[: POINT_COUNTS[name]] for a in arrays))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A model that was trained on a.las and b.las, and tested on c.las."""
    root = tmp_path_factory.mktemp("site")
    for name in "abc":
        write_scan(root / "scans", name)
    train_model(
        root / "run",
        f"task=semseg dataset=folder dataset.root={root}/scans model=pointnet",
        "dataset.limit=9",
    )
    return root


@pytest.fixture
def evaluate(command, site, tmp_path, monkeypatch):
    """Returns the result of `octant-eval` on `copy`, and the count of scored points."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(site / "scans", "copy")

    def run(has_hashes=True):
        content = torch.load(site / "run/model.pt")
        if not has_hashes:
            del content["training_hashes"]
        torch.save(content, "model.pt")
        result = command(
            "octant-eval", "checkpoint=model.pt", "dataset.root=copy", "output_dir=out"
        )
        if result.returncode:
            return result, 0
        return result, np.sum(json.loads(Path("out/confusion.json").read_text())["matrix"])

    return run


@pytest.mark.parametrize("has_hashes", [True, False])
def test_copy_is_evaluated_on_its_test_file(evaluate, has_hashes):
    result, point_count = evaluate(has_hashes)
    assert point_count == POINT_COUNTS["c"]
    assert ("no record of its training files" in result.stdout) != has_hashes


def test_renamed_converted_and_relabelled_training_files_are_excluded(evaluate):
    Path("copy/a.las").rename("copy/z.las")
    las = laspy.read("copy/b.las")
    table = np.column_stack([las.xyz, las.intensity, np.full(len(las), 2)])[::-1]
    np.savetxt("copy/y.csv", table, "%.3f", ",", header="x,y,z,intensity,label")
    write_scan(Path("copy"), "new")
    result, point_count = evaluate()
    assert point_count == POINT_COUNTS["c"] + POINT_COUNTS["new"]
    assert "left out 3 training or validation files" in result.stdout


def test_a_directory_of_training_files_is_rejected(evaluate):
    Path("copy/c.las").unlink()
    assert "has no files to test on" in evaluate()[0].stderr


def test_a_model_without_hashes_rejects_a_changed_directory(evaluate):
    Path("copy/a.las").unlink()
    assert "may hold training files" in evaluate(has_hashes=False)[0].stderr
