"""`octant-eval predicted=... reference=...`."""

import json

import numpy as np
import pytest
from sklearn.metrics import jaccard_score

from tests.data.terrain import generate_terrain, write_las


@pytest.fixture
def compare(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda arguments: command("octant-eval", *arguments.split())


def test_scores_match_scikit_learn_in_any_order_and_format(compare, tmp_path):
    rng, targets, predictions = np.random.default_rng(0), [], []
    for seed, name in enumerate(["a", "deep/b"]):
        xyz, intensity, codes = generate_terrain(seed, side=25)
        codes[:20], codes[20:40], codes[40:90] = 7, 1, 3
        predicted = np.where(rng.random(len(codes)) < 0.2, rng.integers(1, 7, len(codes)), codes)
        write_las(tmp_path / f"checked/{name}.laz", xyz, intensity, codes)
        if seed:
            (tmp_path / "delivered/deep").mkdir()
            table = rng.permutation(np.column_stack([xyz, predicted]))
            np.savetxt(f"delivered/{name}.csv", table, "%.3f", ",", header="x,y,z,label")
        else:
            write_las(tmp_path / f"delivered/{name}.las", xyz, intensity, predicted)
        targets += [*codes[40:]]
        predictions += [*predicted[40:]]
    arguments = "predicted=delivered reference=checked output_dir=out"
    assert compare(f"{arguments} classes={{2:ground,3:plant,5:plant,6:roof}}").returncode == 0
    merged = (np.where(np.equal(values, 3), 5, values) for values in (targets, predictions))
    expected = jaccard_score(*merged, labels=[2, 5, 6], average=None)
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    actual = [metrics[f"test/iou/{name}"] for name in ("ground", "plant", "roof")]
    assert [*actual, metrics["test/miou"]] == pytest.approx([*expected, expected.mean()])
    assert f"{len(targets) + 40:,} points" in compare(arguments).stdout  # all but the noise


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("predicted=a/x.las reference=b/short.las", "but b/short.las has 100"),
        ("predicted=a/x.las reference=b/moved.las", "has other coordinates"),
        ("predicted=a reference=b", "b/moved.las: expected one file of its name in a"),
        ("predicted=a reference=a classes=[40]", "no labelled point"),
        ("predicted=a reference=a output_dir=b", "metrics.json: exists"),
        ("predicted=a reference=a classes={1:[roof,tree],2:ground}", "got a list"),
        ("predicted=a", "reference= is required"),
    ],
)
def test_files_that_do_not_match_are_rejected(compare, tmp_path, arguments, cause):
    xyz, intensity, codes = generate_terrain(side=20)
    write_las(tmp_path / "a/x.las", xyz, intensity, codes)
    write_las(tmp_path / "b/short.las", xyz[:100], intensity[:100], codes[:100])
    write_las(tmp_path / "b/moved.las", xyz + 1, intensity, codes)
    (tmp_path / "b/metrics.json").write_text("mine")
    result = compare(arguments)
    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
