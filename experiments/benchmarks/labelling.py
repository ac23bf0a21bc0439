"""`octant-predict` from LAZ to LAZ, start-up included, with `model=octant_cnn budget=cpu`.

The model trains for a few steps only, as its weights do not change the time.
`experiments.streaming` measures the octant U-Net.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import octant_cnn
from experiments.benchmarks.formats import write_terrain
from experiments.benchmarks.harness import Row, run_in_fresh_process
from octant_cnn.io.clouds import read_cloud
from octant_cnn.preprocessing.clouds import to_scenes
from octant_cnn.preprocessing.subsampling import compute_subsampling_mask

SMALL_POINT_COUNT, LARGE_POINT_COUNTS = 10_000, (1_000_000, 10_000_000)
_TRAINING = "task=semseg dataset=folder recipe=modern budget=cpu trainer.max_epochs=1 epoch_size=16"
_TRAINING += " model=octant_cnn"
# Linux starts a child's peak at its parent's, so this process must never hold a large scan.
_PREDICT = """
import resource, sys
from octant_cnn.cli.predict import main
main()
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit)
"""


def measure(point_counts: tuple[int, ...] = LARGE_POINT_COUNTS) -> list[Row]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        for split in ("train", "test"):
            (directory / split).mkdir()
            small = write_terrain(directory / split / "scan.laz", SMALL_POINT_COUNT)
        path_overrides = [f"dataset.root='{directory}'", f"output_dir='{directory / 'run'}'"]
        _run_python(
            "from octant_cnn.cli.train import main; main()", *_TRAINING.split(), *path_overrides
        )
        run_in_fresh_process(partial(_require_no_subsampling, directory))
        _label_scan(directory, small)  # compiles the kernels that only prediction uses
        rows = [
            (f"label a file of {SMALL_POINT_COUNT:,} points", _label_scan(directory, small)[0], "s")
        ]
        for point_count in point_counts:
            scan = run_in_fresh_process(
                partial(write_terrain, directory / "large.laz", point_count)
            )
            seconds, peak_bytes = _label_scan(directory, scan)
            description = f"label {point_count / 1e6:g} M points"
            rows += [
                (f"{description}: time", seconds, "s"),
                (f"{description}: rate", point_count / seconds, "points/s"),
                (f"{description}: peak memory", peak_bytes / 1e9, "GB"),
            ]
    return rows


def _require_no_subsampling(directory: Path) -> None:
    """A scan that is denser than the model's own would be labelled at an inflated rate."""
    blocking = octant_cnn.load(directory / "run/model.pt").card.preprocessing.blocking
    cloud = read_cloud(write_terrain(directory / "large.laz", 250_000))
    assert compute_subsampling_mask(to_scenes(cloud, [], blocking)[0][0], blocking) is None


def _label_scan(directory: Path, scan: Path) -> tuple[float, int]:
    """Seconds on the wall clock, and the peak memory in bytes."""
    model, output = directory / "run/model.pt", directory / "labelled.laz"
    start = time.perf_counter()
    stdout = _run_python(
        _PREDICT, f"checkpoint={model}", f"input={scan}", f"output={output}", "overwrite=true"
    )
    return time.perf_counter() - start, int(stdout.split()[-1])


def _run_python(script: str, *arguments: str) -> str:
    command = [sys.executable, "-c", script, *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return result.stdout
