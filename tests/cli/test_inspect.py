import io
import re
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.image import imread

from octant_cnn.reporting.appearance import get_label_colors
from octant_cnn.reporting.samples import Sample
from tests.io.scans import CLASS_CODES, XYZ, write_scan

GRID = np.mgrid[:10, :10, :3].reshape(3, -1).T * 0.5


@pytest.fixture
def inspect(command, tmp_path, monkeypatch):
    def run(*arguments):
        result = command("octant-inspect", *arguments)
        return result.returncode, result.stdout, result.stderr

    monkeypatch.chdir(tmp_path)
    return run


def test_directory_with_one_corrupt_file(tmp_path):
    (tmp_path / "scans/train").mkdir(parents=True)
    write_scan(tmp_path / "scans/train", "scan.laz")
    (tmp_path / "scans/broken.ply").write_text("ply\n")
    script = "from octant_cnn.cli.inspect import main; import sys\ntry: main()\n"
    script += "finally: print('torch' in sys.modules)"
    command = [sys.executable, "-c", script, "input=scans"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert re.fullmatch(r"error: scans.broken\.ply: is truncated.*\n", result.stderr)
    assert result.stdout.endswith("Read 1 of 2 files; 0 with something suspect\nFalse\n")
    assert f"{XYZ[:, 1].min():.3f} to {XYZ[:, 1].max():.3f}" in result.stdout
    assert re.search(rf"6 building +{np.sum(CLASS_CODES == 6)} ", result.stdout)
    (figure,) = tmp_path.rglob("*.png")
    assert figure == tmp_path / "outputs/inspect/train/scan.laz.png"
    upper_panels = imread(figure)[:300, :, :3]
    for color in get_label_colors(Sample(kind="scan", title="", xyz=XYZ), np.arange(3)):
        assert (np.abs(upper_panels - color).max(axis=2) < 0.1).any()


def test_class_names_are_counted_on_an_ascii_terminal(inspect, tmp_path, monkeypatch):
    (tmp_path / "scan.csv").write_text("x,y,z,label\n1,2,3,Bäume\n4,5,6,\n", "utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(terminal := io.BytesIO(), "ascii"))
    assert inspect("input=scan.csv", "pictures=0")[0] == 0
    assert re.search(rb"no label +1 .*\n +B\\xe4ume +1 ", terminal.getvalue())


def test_settings_reach_the_reader(inspect, tmp_path):
    np.savetxt("scan.xyz", np.column_stack([GRID * 1000, CLASS_CODES]))
    arguments = "up=y unit=mm columns=x,y,z,kind label_field=kind output=view.png"
    status, out, _ = inspect("input=scan.xyz", *arguments.split())
    assert status == 0
    assert re.search(r"z +0.000 to 4.500 .*\n +spacing +0.5 m", out)
    assert "3 in 'kind'" in out
    assert "suspect" not in out
    assert (tmp_path / "view.png").is_file()


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        (np.vstack([GRID, [[np.nan] * 3]]), "1 points have NaN"),
        (np.vstack([GRID, GRID]), "50% of the first 600 points repeat"),
        (np.vstack([GRID, [[1e4, 0, 0]]]), "1 points lie far from the rest"),
        (GRID * [1, 1, 0], "the same z"),
        (GRID * 1000, "set unit="),
        (GRID * [1e-5, 1e-5, 1], "degrees"),
        (XYZ.astype(np.float32), "float32, too coarse"),
        (np.column_stack([GRID, np.ones(len(GRID))]), "every point has code 1"),
        (np.column_stack([GRID, CLASS_CODES]), "taken as x,y,z,label"),
    ],
)
def test_suspect_data_is_reported(inspect, table, warning):
    np.save("scan.npy", table)
    status, out, _ = inspect("input=scan.npy", "pictures=0")
    assert status == 0
    assert warning in out.partition("suspect")[2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("input=missing.laz", "does not exist"),
        ("input=scan.npy output=scan.npy", "expected a directory or a .png"),
        ("input=. output=one.png", "expected a directory"),
        ("input=. unit=yards", "unit=yards: expected"),
        ("input=scan.npy label_field=kind", "has no channel 'kind'"),
    ],
)
def test_invalid_arguments_are_rejected(inspect, arguments, cause):
    np.save("scan.npy", GRID)
    status, _, err = inspect(*arguments.split())
    assert status == 1
    assert cause in err
