"""`octant-report` as a user runs it, start-up included, on generated runs."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

from experiments.benchmarks.harness import Row, measure_seconds, run_command
from octant_cnn.reporting.pictures import draw_run
from octant_cnn.reporting.record import RunRecord
from tests.reporting.run_directories import add_samples, write_history, write_study

RUN_COUNTS = (20, 200)
SAMPLES = {  # points in a cloud, and clouds in a run
    "cls": (1024, 12),
    "partseg": (2048, 6),
    "semseg": (30_000, 3),
    "det": (30_000, 4),
}


def measure() -> list[Row]:
    rows = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        examples = {}
        for run_count in RUN_COUNTS:
            root = Path(temporary_directory, f"{run_count}_runs")
            for directory in write_study(root, run_count):
                task = RunRecord.read(directory).task
                if task not in examples:
                    examples[task] = directory
                    rows.append((f"figures of one {task} run", _time_figures(directory, task), "s"))
                else:
                    for path in [*examples[task].glob("*.png"), examples[task] / "samples.npz"]:
                        shutil.copy(path, directory)
            seconds = measure_seconds(partial(run_command, "octant-report", f"input={root}"))
            rows.append((f"report of {run_count} runs", seconds, "s"))
            rows.append(
                (f"page of {run_count} runs", (root / "report.html").stat().st_size / 1e6, "MB")
            )
    return rows


def _time_figures(directory: Path, task: str) -> float:
    """Give a run its samples and history, and return the seconds that drawing them takes."""
    point_count, sample_count = SAMPLES[task]
    add_samples(directory, point_count=point_count, sample_count=sample_count)
    write_history(directory, epochs=250)
    return measure_seconds(partial(draw_run, directory))
