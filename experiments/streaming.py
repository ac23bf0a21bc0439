"""`octant-predict` from LAZ to LAZ on tiled copies of a real survey, beside laspy and PDAL.

    python -m experiments.streaming CHECKPOINT SURVEY MILLIONS [PDAL]

SURVEY is a directory of adjacent tiles of one point format. Each program runs in a new process on
one thread, start-up included. Its cost is its CPU time, which other processes distort less than
the wall clock.
"""

import math
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import laspy
import numpy as np

from experiments.benchmarks.harness import run_in_fresh_process

_PREDICT = "from octant_cnn.cli.predict import main; main()"
_COPY = "import laspy, sys; laspy.read(sys.argv[1]).write(sys.argv[2])"
_MAX_WHOLE_MILLIONS = 50  # laspy and PDAL hold the whole file in memory


def write_tiled_copies(survey: Path, target: Path, min_point_count: float) -> int:
    """Repeat the tiles that have the last one's point format over a square. Returns the count."""
    tiles = [laspy.read(path) for path in sorted(survey.iterdir())]
    header = tiles[-1].header
    tiles = [tile for tile in tiles if tile.point_format == header.point_format]
    records = np.concatenate([tile.points.array for tile in tiles])
    copy_count = math.ceil(min_point_count / len(records))
    steps = [np.ptp(records[axis]) + 1 for axis in "XY"]
    with laspy.open(target, "w", header=header) as writer:
        for index in range(copy_count):
            shifted = records.copy()
            positions = divmod(index, math.ceil(math.sqrt(copy_count)))
            for axis, position, step in zip("XY", positions, steps, strict=True):
                shifted[axis] += position * step
            writer.write_points(laspy.PackedPointRecord(shifted, header.point_format))
    return copy_count * len(records)


def measure_process(command: list[str]) -> tuple[float, float]:
    """CPU seconds, and the peak resident memory in GB."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e9


def main(checkpoint: str, survey: str, millions: str, pdal: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as directory:
        scan, output = Path(directory, "scan.laz"), Path(directory, "output.laz")
        # Linux starts a child's peak at its parent's, so this process must never hold the scan.
        point_count = run_in_fresh_process(
            partial(write_tiled_copies, Path(survey), scan, float(millions) * 1e6)
        )
        arguments = [f"checkpoint={checkpoint}", f"input={scan}", f"output={output}"]
        commands = {"octant-predict": [sys.executable, "-c", _PREDICT, *arguments]}
        if float(millions) <= _MAX_WHOLE_MILLIONS:
            commands["laspy"] = [sys.executable, "-c", _COPY, str(scan), str(output)]
        if pdal:
            commands["PDAL SMRF"] = [pdal, "translate", str(scan), str(output), "smrf"]
        for name, command in commands.items():
            seconds, gigabytes = measure_process(command)
            print(f"{name:15} {point_count:,} points  {seconds:6.1f} s  {gigabytes:.2f} GB")
            output.unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])
