"""Lines of fields separated by white space, which all of KITTI's text files hold."""

import math
from collections.abc import Iterator
from pathlib import Path

from octant_cnn.errors import InputError
from octant_cnn.io.text import read_text


def read_fields(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield the location ("FILE, line N") and the fields of each non-blank line."""
    for line_number, line in enumerate(read_text(path).split("\n"), start=1):
        if fields := line.split():
            yield f"{path}, line {line_number}", fields


def parse_numbers(fields: list[str], location: str) -> list[float]:
    """`fields` as finite floats. An error starts with `location`."""
    numbers = []
    for field in fields:
        try:
            value = float(field)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{location}: expected a finite number such as 1.5, got {field!r}")
        numbers.append(value)
    return numbers
