import json
import subprocess
import sys
from pathlib import Path

import pytest

DIRECTORY_ARGUMENTS = ("labels=labels", "detections=run a=1,b")
CAR = "Car 0 0 0.1 10 20 110 70 1.5 1.6 3.9 2 1.7 20 0.2"


def flatten(tree, path=()):
    if not isinstance(tree, dict):
        return {path: tree}
    return {k: v for key, branch in tree.items() for k, v in flatten(branch, (*path, key)).items()}


@pytest.fixture
def evaluate(command, tmp_path, monkeypatch):
    """80 frames of one car, with a perfect result file for the first 40 only."""
    frames = [f"{index:06d}" for index in range(80)]
    for name, line, count in [("labels", CAR, 80), ("run a=1,b", f"{CAR} 0.9", 40)]:
        (tmp_path / name).mkdir()
        for frame in frames[:count]:
            (tmp_path / name / f"{frame}.txt").write_text(line + "\n")
    (tmp_path / "all.txt").write_text("\n".join(frames))
    (tmp_path / "few.json").write_text("\n".join(frames[:3]))
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: command("octant-kitti-eval", *DIRECTORY_ARGUMENTS, *arguments)


def test_missing_result_files_count_as_empty_and_torch_is_not_imported(evaluate, tmp_path):
    script = Path(sys.executable).with_name("octant-kitti-eval")
    arguments = [
        sys.executable,
        "-X",
        "importtime",
        script,
        *DIRECTORY_ARGUMENTS,
        "split=all.txt",
        "output=new/ap.json",
    ]
    result = subprocess.run(arguments, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "numba"}
    assert "no result file for 40 of 80 frames" in result.stderr
    assert "R11 moderate" in result.stdout
    assert "54.55" in result.stdout
    assert "Cyclist: no detections" in result.stdout
    written = json.loads((tmp_path / "new/ap.json").read_text())
    assert written["frames"] == 80
    assert written["ap"]["Car"]["3d"]["moderate"] == pytest.approx({"R11": 600 / 11, "R40": 50})


def test_few_labels_get_a_warning(evaluate):
    assert "Car has 3 easy, 3 moderate, 3 hard labels" in evaluate("split=few.json").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "different frames: run a=1,b lacks 40 (000040, "),
        (["split=all.txt", "output=labels/000000.txt"], "expected the name of a .json file"),
        (["split=few.json", "output=labels/../few.json"], "would overwrite the split"),
        (["split=absent.txt"], "absent.txt"),
    ],
)
def test_invalid_arguments_give_a_short_error(evaluate, arguments, message):
    result = evaluate(*arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("error: ")
    assert message in result.stderr


def test_help_shows_the_usage(evaluate):
    assert "labels=DIR detections=DIR [split=FILE] [output=FILE.json]" in evaluate("--help").stdout


@pytest.mark.parametrize("case", ["edge_cases", "full_val"])
def test_metrics_equal_the_official_evaluator(command, real_data, tmp_path, case):
    directory, output = real_data / "kitti_eval" / case, tmp_path / "ap.json"
    directory_arguments = f"labels={directory}/label_2", f"detections={directory}/detections"
    command("octant-kitti-eval", *directory_arguments, f"output={output}")
    actual, expected = (
        json.loads(path.read_text()) for path in (output, directory / "expected.json")
    )
    assert actual["frames"] == expected["frames"]
    assert flatten(actual["ap"]) == pytest.approx(flatten(expected["ap"]), abs=0.001)
