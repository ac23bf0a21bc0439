"""The committed tables follow from the committed records."""

import shutil
from pathlib import Path

RESULTS = Path(__file__).parents[2] / "experiments" / "results"


def test_one_command_rebuilds_the_tables(command, tmp_path, no_figures):
    copy = shutil.copytree(RESULTS, tmp_path / "results", ignore=shutil.ignore_patterns("report.*"))
    done = command("octant-report", f"input={copy}")
    assert (done.returncode, done.stderr) == (0, "")
    assert (copy / "report.md").read_bytes() == (RESULTS / "report.md").read_bytes()
