import json
import shutil

import pytest

from octant_cnn.reporting.collect import collect_runs
from tests.reporting.run_directories import write_complexity, write_run


def edit_json(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


@pytest.mark.parametrize(
    ("file", "corrupt", "reason"),
    [
        ("metrics.json", None, "unfinished"),
        ("metrics.json", lambda text: text[:9], "metrics.json: Invalid JSON"),
        ("metrics.json", lambda text: "[]", "metrics.json: Input should be an object"),
        ("metrics.json", lambda text: "{}", "holds no metric"),
        ("metrics.json", lambda text: '{"test/oa": 0.5}', "lacks test/miou"),
        (
            "metrics.json",
            edit_json(**{"test/oa": float("nan")}),
            "test/oa=nan: Input should be a finite",
        ),
        ("metrics.json", edit_json(**{"test/oa": 91.9}), "test/oa is 91.9"),
        (
            "metrics.json",
            edit_json(**{"test/oa": True}),
            "test/oa=True: Input should be a valid number",
        ),
        ("run.json", None, "no run.json"),
        ("run.json", edit_json(format_version=2, task="new"), "format_version=2: newer"),
        ("run.json", edit_json(seed=None), "run.json: seed"),
        ("confusion.json", None, "no confusion.json"),
        ("confusion.json", edit_json(matrix=[[1, 2], [3]]), "2 x 2"),
        ("confusion.json", edit_json(matrix=[[1, 2], [3, -4]]), "confusion.json: matrix"),
        ("confusion.json", edit_json(class_names=["a", "a"]), "contains a duplicate"),
    ],
)
def test_corrupt_directory_is_skipped_with_its_reason(tmp_path, file, corrupt, reason):
    options = {"task": "semseg", "confusion": (["a", "b"], [[1, 2], [3, 4]])}
    write_run(tmp_path, {"test/miou": 0.5}, name="good", **options)
    path = write_run(tmp_path, {"test/miou": 0.5}, name="deep/bad", seed=1, **options) / file
    if corrupt:
        path.write_text(corrupt(path.read_text()))
    else:
        path.unlink()
    collection = collect_runs(tmp_path)
    assert [run.name for run in collection.runs] == ["good"]
    assert list(collection.skipped) == ["deep/bad"]
    assert reason in collection.skipped["deep/bad"]


def test_copies_count_once_and_an_unfinished_copy_is_not_selected(tmp_path):
    original = write_run(tmp_path, 0.9, name="b")
    shutil.copytree(original, tmp_path / "a", ignore=shutil.ignore_patterns("metrics.json"))
    shutil.copytree(original, tmp_path / "c")
    write_run(tmp_path, 0.8, name="d")
    write_complexity(tmp_path / "e")
    write_complexity(tmp_path / "f")
    collection = collect_runs(tmp_path)
    assert [run.name for run in collection.runs] == ["b"]
    assert collection.skipped["c"] == "the same run as b"
    assert collection.skipped["d"] == "the same run as b, with other metrics"
    assert len(collection.complexities) == 1


def test_hidden_directories_are_skipped_and_symlinks_are_followed_once(tmp_path):
    root = tmp_path / ".runs"
    write_run(root, 0.9, name=".partial-run")
    (root / "linked").symlink_to(write_run(tmp_path, 0.9, seed=1))
    (root / "loop").symlink_to(root)
    collection = collect_runs(root)
    assert ([run.name for run in collection.runs], collection.skipped) == (["linked"], {})


def test_input_may_be_a_run_directory(tmp_path):
    assert [run.name for run in collect_runs(write_run(tmp_path, 0.9, name="one")).runs] == ["one"]
