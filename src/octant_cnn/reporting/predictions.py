"""`predictions.csv`: the outcome for each test sample, in the order of the test split."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import FiniteFloat, TypeAdapter

from octant_cnn.errors import InputError
from octant_cnn.io.atomic import write_text
from octant_cnn.reporting.escaping import format_csv_rows
from octant_cnn.validation import translate_validation_errors

PREDICTIONS_FILE = "predictions.csv"


class SamplePrediction(NamedTuple):
    target: str
    """A shape's class or category, or a scene's name."""
    score: FiniteFloat
    """1 or 0 for a classified shape, a segmented shape's IoU, or a scene's accuracy."""
    prediction: str = ""
    confidence: float | str = ""


def write_predictions(run_directory: Path, predictions: Sequence[SamplePrediction]) -> None:
    rows = [{"sample": index, **row._asdict()} for index, row in enumerate(predictions)]
    text = format_csv_rows(["sample", *SamplePrediction._fields], rows)
    write_text(run_directory / PREDICTIONS_FILE, text)


def read_predictions(run_directory: Path) -> list[SamplePrediction]:
    if not (path := run_directory / PREDICTIONS_FILE).exists():
        raise InputError(
            f"{run_directory} has no {PREDICTIONS_FILE}; a run writes it when it tests a "
            "classifier or a segmenter, and so does octant-eval"
        )
    with (
        translate_validation_errors(str(path)),
        path.open(encoding="utf-8", newline="") as file,
    ):
        rows = [row[1:] for row in csv.reader(file)][1:]
        return TypeAdapter(list[SamplePrediction]).validate_python(rows)
