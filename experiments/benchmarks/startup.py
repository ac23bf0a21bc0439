"""Each command's `--help` and smallest real use, and the first run's compiling of the kernels."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from unittest import mock

import numpy as np

from experiments.benchmarks.batches import generate_batch, load_demo_streets
from experiments.benchmarks.harness import Row, format_verdict, measure_seconds, run_command
from experiments.benchmarks.kitti import write_noisy_results

TARGET_HELP, TARGET_COMPILING = 1, 30  # seconds
_REPEAT_COUNT = 3
# With a T-Net and a decoder, it needs every kind of kernel.
_TRAINING = "task=partseg dataset=demo budget=smoke trainer=cpu"


def measure() -> Iterator[Row]:
    for script in distribution("octant-cnn").entry_points:
        run_help = partial(run_command, script.name, "--help")
        seconds = min(measure_seconds(run_help) for _ in range(_REPEAT_COUNT))
        yield f"--help: {script.name}", seconds, f"s: {format_verdict(seconds < TARGET_HELP)}"
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        mock.patch.dict(os.environ, NUMBA_CACHE_DIR=f"{temporary_directory}/kernels"),
    ):
        yield from _measure_smallest_uses(Path(temporary_directory))


def _measure_smallest_uses(directory: Path) -> Iterator[Row]:
    def time_command(line: str, *extra_arguments: str) -> float:
        return measure_seconds(
            partial(run_command, *line.split(), *extra_arguments, directory=directory)
        )

    first, later = (
        time_command(f"octant-train {_TRAINING} output_dir={n}") for n in ("first", "run")
    )
    compile_seconds = first - later
    yield (
        "compiling on the first run",
        compile_seconds,
        f"s: {format_verdict(compile_seconds < TARGET_COMPILING)}",
    )
    yield "smallest use: octant-train", later, "s"

    np.save(directory / "shape.npy", generate_batch("cls", 1, 1024).inputs["xyz"][0].numpy())
    data = load_demo_streets()
    write_noisy_results(data, directory / "results")
    commands = [
        ["octant-eval checkpoint=run/model.pt trainer.accelerator=cpu"],
        ["octant-predict checkpoint=run/model.pt input=shape.npy category=chair"],
        ["octant-inspect input=shape.npy"],
        ["octant-export checkpoint=run/model.pt"],
        ["octant-report input=run"],
        ["octant-kitti-eval detections=results", f"labels={data.directory.path / 'label_2'}"],
    ]
    for line, *extra_arguments in commands:
        yield f"smallest use: {line.split()[0]}", time_command(line, *extra_arguments), "s"
