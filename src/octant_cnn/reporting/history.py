"""`metrics.csv` and `steps.csv`: the values that a run logged, by epoch and by step."""

import csv
from pathlib import Path

from octant_cnn.errors import InputError

HISTORY_FILE, STEPS_FILE = "metrics.csv", "steps.csv"

History = list[dict[str, float]]


def read_history(run_directory: Path, file_name: str = HISTORY_FILE) -> History:
    """The rows of the file, without their empty cells. `epoch` is an integer."""
    path = run_directory / file_name
    try:
        with path.open(encoding="utf-8", newline="") as file:
            return [
                {key: float(cell) for key, cell in row.items() if key and cell}
                | {"epoch": int(row["epoch"])}
                for row in csv.DictReader(file)
            ]
    except (csv.Error, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: expected numbers by epoch ({error})") from error
