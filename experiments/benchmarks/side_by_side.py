"""Two `octant-train` processes at once beside one alone, each with the threads that it chooses."""

import tempfile
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch

from experiments.benchmarks.harness import Row, format_verdict, run_command
from octant_cnn.runs.run_directory import CHECKPOINT

EPOCH_COUNT = 4
TARGET_RATIO = 2.5
_TRAINING = "task=cls dataset=demo recipe=modern trainer=cpu budget.votes=1"


def measure(budget: Collection[str] = ("cpu",)) -> Iterator[Row]:
    for budget_name in budget:
        with tempfile.TemporaryDirectory() as temporary_directory, ThreadPoolExecutor(2) as pool:
            train = partial(_time_training, Path(temporary_directory), budget_name)
            train("compiling", epoch_count=1)
            alone = train("alone")
            yield f"budget={budget_name}: one alone", alone, "s"
            both = max(pool.map(train, ["left", "right"]))
        remarks = f"s, {both / alone:.2f} x: {format_verdict(both / alone <= TARGET_RATIO)}"
        yield f"budget={budget_name}: the slower of two at once", both, remarks


def _time_training(
    directory: Path, budget: str, name: str, epoch_count: int = EPOCH_COUNT
) -> float:
    """The last checkpoint's seconds, which exclude the single-threaded imports and figures."""
    overrides = (
        f"{_TRAINING} budget={budget} trainer.max_epochs={epoch_count} output_dir={name}".split()
    )
    run_command("octant-train", *overrides, directory=directory)
    checkpoint = torch.load(directory / name / CHECKPOINT, weights_only=True)
    return checkpoint["callbacks"]["MetricsHistory"]["seconds"]
