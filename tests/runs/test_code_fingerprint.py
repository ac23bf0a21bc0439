"""A result of other code is never reported as this code's."""

import json
import shutil
from pathlib import Path

import pytest

from octant_cnn.io.source_code import hash_package
from octant_cnn.runs import code_fingerprint
from octant_cnn.runs.code_fingerprint import get_code_fingerprint

pytestmark = pytest.mark.usefixtures("no_figures")

SMOKE = ("dataset=demo", "budget=smoke", "dataset.limit=8", "trainer.max_epochs=1")
LAYER_SOURCE = '''"""A layer."""

def forward(x):
    """Doubles x."""
    label = "# kept"
    return 2 * x  # the gain
'''


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Writes a module of a small stand-in for the package, and returns the new fingerprint."""
    package_directory = tmp_path / "package"
    monkeypatch.setattr(code_fingerprint, "_PACKAGE_DIRECTORY", package_directory)
    monkeypatch.chdir(tmp_path)

    def write(source, name="nn/layers.py"):
        (package_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (package_directory / name).write_text(source)
        hash_package.cache_clear()
        return get_code_fingerprint()

    return write


def read_fingerprints(directory, name="run.json"):
    return json.loads(Path(directory, name).read_text())["code_fingerprints"]


def list_runs(pattern="cls-*"):
    return sorted(Path("outputs").glob(pattern))


def test_fingerprint_depends_on_computation_only(write_module):
    original = write_module(LAYER_SOURCE)
    reworded = LAYER_SOURCE.replace("Doubles x.", "Scales\n    x.").replace("the gain", "two")
    assert write_module("# header\n\n" + reworded) == original
    assert write_module(LAYER_SOURCE.replace("\n", "\r\n")) == original
    assert write_module("width = 1", "reporting/charts.py") == original
    assert write_module(LAYER_SOURCE.replace("2 * x", "3 * x")) != original
    assert write_module(LAYER_SOURCE.replace("# kept", "# changed")) != original
    assert write_module(LAYER_SOURCE.replace("    return", "return")) != original


def test_edited_code_makes_new_run_unless_reused(command, write_module):
    first = write_module("gain = 1")
    command("octant-train", *SMOKE)
    second = write_module("gain = 2")
    assert "already finished" in command("octant-train", *SMOKE, "reuse=true").stderr
    assert len(list_runs()) == 1

    result = command("octant-train", *SMOKE)
    assert "reuse=true" in result.stderr
    assert "epoch 1/1" in result.stderr  # trained, not copied from the first run's checkpoint
    assert [read_fingerprints(run) for run in list_runs()] == [[first], [second]]
    for source, directory in zip(("gain = 1", "gain = 2"), list_runs(), strict=True):
        write_module(source)
        result = command("octant-train", *SMOKE)
        assert "already finished" in result.stderr
        assert result.stdout.rstrip().endswith(str(directory))

    third = write_module("gain = 3")
    shutil.rmtree(list_runs()[0])
    command("octant-train", *SMOKE, "ablation=no_voting", "reuse=true")
    assert read_fingerprints(*list_runs("*no_voting*")) == [second, third]


@pytest.mark.parametrize("is_recorded", [True, False])
def test_named_directory_of_other_code(command, write_module, is_recorded):
    first, arguments = write_module("gain = 1"), (*SMOKE, "output_dir=run")
    command("octant-train", *arguments)
    if not is_recorded:
        record = json.loads(Path("run/run.json").read_text())
        del record["code_fingerprints"]
        Path("run/run.json").write_text(json.dumps(record))
    second = write_module("gain = 2")
    result = command("octant-train", *arguments)
    assert (result.returncode, "accuracy" in result.stdout) == (1, False)
    assert "reuse=true" in result.stderr
    assert "accuracy" in command("octant-train", *arguments, "reuse=true").stdout

    Path("run/metrics.json").unlink()
    result = command("octant-train", *arguments)
    assert "Resuming" in result.stderr
    assert "trained by other code" in result.stderr
    assert read_fingerprints("run") == [first if is_recorded else "unknown", second]
    assert "already finished" in command("octant-train", *arguments).stderr


def test_table_11_is_measured_again_for_other_code(command, write_module, monkeypatch):
    monkeypatch.setattr("octant_cnn.runs.measuring._REPEATS", 1)
    arguments = ("experiment=table11", "model=pointnet2")
    first = write_module("gain = 1")
    command("octant-train", *arguments)
    second = write_module("gain = 2")
    command("octant-train", *arguments, "reuse=true")
    assert len(list_runs("complexity-*")) == 1
    assert command("octant-train", *arguments).returncode == 0
    recorded = [read_fingerprints(run, "complexity.json") for run in list_runs("complexity-*")]
    assert recorded == [[first], [second]]


def test_evaluation_of_other_code_is_kept(command, write_module):
    first = write_module("gain = 1")
    command("octant-train", *SMOKE, "output_dir=run")
    command("octant-eval", "checkpoint=run/model.pt")
    named = ("checkpoint=run/model.pt", f"output_dir={list_runs('eval-*')[0]}")
    second = write_module("gain = 2")
    result = command("octant-eval", *named)
    assert (result.returncode, "reuse=true" in result.stderr) == (1, True)
    assert "accuracy" in command("octant-eval", *named, "reuse=true").stdout
    command("octant-eval", "checkpoint=run/model.pt")
    recorded = [read_fingerprints(run, "evaluation.json") for run in list_runs("eval-*")]
    assert recorded == [[first], [second]]
