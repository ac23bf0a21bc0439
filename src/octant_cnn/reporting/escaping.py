"""Keeping the user's text as text, in any format and in CSV."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from octant_cnn.io.text import escape_spreadsheet_cell

Value = str | float | Decimal | None

_NEGATIVE_NUMBER = re.compile(r"-\d*\.?\d+(e[-+]?\d+)?")


def escape_unprintable(text: str) -> str:
    """Escape line breaks and control characters, which no output format should interpret."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _format_value(value: Value) -> object:
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, str) and not _NEGATIVE_NUMBER.fullmatch(value):
        return escape_spreadsheet_cell(escape_unprintable(value))
    return value


def format_csv_rows(columns: Sequence[str], rows: Iterable[Mapping[str, Value]]) -> str:
    """A header and `rows`. A column that a row lacks is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_format_value, columns))
    writer.writerows([_format_value(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()
