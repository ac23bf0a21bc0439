"""Tables as grids of plain text, which each output format then escapes and prints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from octant_cnn.reporting.code_versions import describe_code, has_one_code_version
from octant_cnn.reporting.collect import Run
from octant_cnn.reporting.durations import format_duration
from octant_cnn.reporting.escaping import escape_unprintable
from octant_cnn.reporting.estimates import CONFIDENCE, Difference
from octant_cnn.reporting.metric_keys import list_test_keys, list_validation_keys
from octant_cnn.reporting.published import Column
from octant_cnn.reporting.tables import Line, Table, format_run_label

LEGEND = (
    "A cell is the mean ± the standard deviation over n seeds. A difference is inconclusive when "
    f"its {CONFIDENCE:.0%} interval (Student's t) spans zero. A quoted row is not run here: the "
    "paper took it from another paper. GFLOPs are for one forward pass over one sample."
)
ABSENT = "\N{EN DASH}"
INTERVAL_HEADER = f"{CONFIDENCE:.0%} interval"
FAILURE_MARK = "failed to learn"
MAX_SIDE_BY_SIDE_CELLS = 6
COLUMN_GAP = 3


def _measure_column(column: Sequence[str]) -> int:
    return max(map(len, column))


@dataclass
class Grid:
    header: list[str]
    rows: list[list[str]]
    label_column_count: int = 1  # repeated in each part of a split grid

    def __post_init__(self) -> None:
        self.header = [escape_unprintable(cell) for cell in self.header]
        self.rows = [[escape_unprintable(cell) for cell in row] for row in self.rows]

    def split(
        self, max_width: int, measure: Callable[[Sequence[str]], int] = _measure_column
    ) -> list["Grid"]:
        """Split between columns into the fewest equal parts that fit in `max_width` characters.

        `measure` gives the width of a column from its header and its cells.
        """
        columns = zip(self.header, *self.rows, strict=True)
        widths = [measure(column) + COLUMN_GAP for column in columns]
        labels = range(self.label_column_count)
        value_columns = range(self.label_column_count, len(widths))
        for part_count in range(1, max(len(value_columns), 1) + 1):
            parts = [[*labels, *part] for part in np.array_split(value_columns, part_count)]
            if all(sum(widths[i] for i in part) <= max_width for part in parts):
                break
        return [
            Grid([self.header[i] for i in p], [[r[i] for i in p] for r in self.rows], len(labels))
            for p in parts
        ]


@dataclass(eq=False)
class Section:
    title: str
    conditions: str
    grids: list[Grid]
    notes: list[str]
    setting: str = ""  # the conditions in short
    caveat: str = ""  # emphasized above the grids
    summary: str = ""  # one sentence above the grids


def format_setting(conditions: dict[str, str]) -> str:
    values = map(conditions.get, ("dataset", "recipe", "budget", "overrides"))
    return ", ".join(filter(None, values))


def create_section(
    title: str, conditions: dict[str, str], grids: list[Grid], notes: list[str], caveat: str
) -> Section:
    heading = "; ".join(f"{key}: {value}" for key, value in conditions.items() if value)
    notes = [escape_unprintable(note) for note in notes]
    setting = escape_unprintable(format_setting(conditions))
    return Section(
        escape_unprintable(title), escape_unprintable(heading), grids, notes, setting, caveat
    )


def build_table_section(table: Table) -> Section:
    shares_code = has_one_code_version(table.records)
    conditions = table.conditions | (describe_code(table.records) if shares_code else {})
    missing_run_notes = [
        f"{line.label}: {note}." for line in table.lines for note in line.series.missing_runs
    ]
    grids = [
        _build_metric_grid(table, _build_detail_columns(table.lines, include_code=not shares_code))
    ]
    grids += build_difference_grids(table)
    notes = [*list_failure_notes(table), *missing_run_notes, *table.notes]
    return create_section(table.title, conditions, grids, notes, table.caveat)


def list_failure_notes(table: Table) -> list[str]:
    """For each line with a network that failed to learn, the cause in its first such run."""
    return [
        f"{line.label} failed to learn in {len(failed)} of {len(line.series.runs)} runs. With seed "
        f"{failed[0].record.seed}, {failed[0].failure}."
        for line in table.lines
        if (failed := line.series.failed_runs)
    ]


def _format_measured_cell(line: Line, column: Column) -> str:
    if line.status != "measured":
        return line.status
    estimate = line.compute_estimate(column)
    if estimate is None:
        return ABSENT
    if column.exact:
        return f"{estimate.mean:.{column.digits}f}"
    return f"{estimate.format_mean(column.digits)} (n={estimate.seed_count})"


def _format_published_cell(line: Line, column: Column) -> str:
    return str(line.paper.get(column.metric, ABSENT))


def format_count(count: int | None, unit: float) -> str:
    """`count / unit` to three significant digits, without an exponent."""
    if count is None:
        return ""
    return np.format_float_positional(count / unit, precision=3, fractional=False, trim="-")


def _build_detail_columns(lines: list[Line], include_code: bool) -> dict[str, list[str]]:
    """The columns of each line's cost and code, by header. Empty columns are omitted."""
    descriptions = [
        {
            "parameters (M)": format_count(line.series.parameter_count, 1e6),
            "GFLOPs": format_count(line.series.flop_count, 1e9),
            "note": FAILURE_MARK if line.series.failed_runs else "",
            **(describe_code(line.series.records) if include_code else {}),
        }
        for line in lines
    ]
    return {
        header: [description[header] for description in descriptions]
        for header in descriptions[0]
        if any(description[header] for description in descriptions)
    }


def _build_metric_grid(table: Table, details: dict[str, list[str]]) -> Grid:
    """The measured values beside the published ones or, with many columns, above them."""
    cells = []
    for column in table.columns:
        cells.append((column.label, _format_measured_cell, column))
        if any(column.metric in line.paper for line in table.lines):
            cells.append(("paper", _format_published_cell, column))
    lines = list(zip(table.lines, *details.values(), strict=True))
    if len(cells) <= MAX_SIDE_BY_SIDE_CELLS:
        rows = [
            [line.label, *(cell(line, column) for _, cell, column in cells), *line_details]
            for line, *line_details in lines
        ]
        return Grid(["", *(label for label, _, _ in cells), *details], rows)
    rows = []
    for line, *line_details in lines:
        paper = [
            *[""] * len(details),
            *(_format_published_cell(line, column) for column in table.columns),
        ]
        if line.quoted:
            rows.append([line.label, "quoted", *paper])
        else:
            measured = [_format_measured_cell(line, column) for column in table.columns]
            rows += [[line.label, "ours", *line_details, *measured], ["", "paper", *paper]]
    header = ["", "", *details, *(column.label for column in table.columns)]
    return Grid(header, rows, label_column_count=2)


def build_difference_grids(table: Table, include_paper: bool = True) -> list[Grid]:
    """A grid of each line's difference from its baseline, or none if no line has a baseline."""
    column = table.compared
    if not (pairs := [(line, line.baseline) for line in table.lines if line.baseline]):
        return []
    shares_baseline = len({baseline for _, baseline in pairs}) == 1
    rows = []
    for line, baseline in pairs:
        label = line.label if shares_baseline else f"{line.label} against {baseline.label}"
        paper = [format_published(line.compare_published(baseline, column))] * include_paper
        if difference := line.compare_with_baseline(column):
            rows.append([label, *format_difference(difference), *paper, difference.verdict])
        else:
            verdict = "baseline missing" if line.get_values(column) else "missing"
            rows.append([label, ABSENT, ABSENT, *paper, verdict])
    title = f"{column.label} against {pairs[0][1].label}" if shares_baseline else column.label
    header = ["ours", INTERVAL_HEADER, "paper"] if include_paper else ["points", INTERVAL_HEADER]
    return [Grid([title, *header, "verdict"], rows)]


def format_published(difference: Decimal | None) -> str:
    return ABSENT if difference is None else f"{difference:+}"


def format_difference(difference: Difference, digits: int = 2) -> list[str]:
    """The cells of the mean and of its confidence interval."""
    bounds = " to ".join(f"{bound:+.{digits}f}" for bound in difference.interval or ())
    return [f"{difference.mean:+.{digits}f}", bounds or ABSENT]


def build_skipped_section(reasons: dict[str, str]) -> Section:
    rows = [[name, reason] for name, reason in reasons.items()]
    return Section("Skipped directories", "", [Grid(["directory", "reason"], rows, 2)], [])


def build_runs_section(runs: list[Run], tables: list[Table]) -> Section:
    """One row per run, with the tables that use it."""
    table_numbers: dict[object, list[str]] = {}
    for table in tables:
        for run in table.runs:
            table_numbers.setdefault(run.key, []).append(table.name.removeprefix("table"))
    header = [
        "directory",
        "task",
        "model",
        "overrides",
        "seed",
        "metric (%)",
        "tables",
        "time",
        "code",
        "commit",
        "hardware",
    ]
    rows = []
    for run in runs:
        record = run.record
        key = (list_validation_keys if run.is_tuning else list_test_keys)(record.task)[0]
        rows.append(
            [
                run.name,
                record.task,
                format_run_label(run),
                " ".join(record.overrides),
                str(record.seed),
                f"{key} {100 * run.metrics[key]:.1f}" if key in run.metrics else ABSENT,
                "none (tuning)" if run.is_tuning else ", ".join(table_numbers.get(run.key, [])),
                ABSENT if record.seconds is None else format_duration(record.seconds),
                *describe_code([record]).values(),
                record.hardware,
            ]
        )
    return Section("Runs", "", [Grid(header, rows)], [])
