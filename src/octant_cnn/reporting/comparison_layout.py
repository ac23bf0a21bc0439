"""A comparison of settings as a section of plain text, and as `sweep.csv`."""

from octant_cnn.reporting.comparison import Comparison, ComparisonRow
from octant_cnn.reporting.conditions import format_seeds
from octant_cnn.reporting.durations import format_duration
from octant_cnn.reporting.escaping import Value, escape_unprintable, format_csv_rows
from octant_cnn.reporting.layout import (
    ABSENT,
    INTERVAL_HEADER,
    Grid,
    Section,
    build_difference_grids,
    create_section,
    format_count,
    format_difference,
    list_failure_notes,
)
from octant_cnn.reporting.published import Column
from octant_cnn.reporting.series import group_by
from octant_cnn.reporting.settings import shorten_number

_TRAILING_COLUMNS = ["n", "seeds", "parameters", "seconds", "note", "directories"]
# The header starts with the swept keys, so its end identifies the file as ours.
SWEEP_CSV_HEADER_END = ",".join(_TRAILING_COLUMNS)

_NOTE = (
    f"A metric is the mean over n seeds, and its {INTERVAL_HEADER} is Student's t, which needs two "
    "seeds that differ. The time is the mean of one run."
)


def build_comparison_section(comparison: Comparison) -> Section:
    table = comparison.table
    cells = [_format_row(comparison, row) for row in comparison.rows]
    used = [index for index, column in enumerate(zip(*cells, strict=True)) if _has_text(column)]
    grid = Grid(
        [cells[0][index][0] for index in used],
        [[row[index][1] or ABSENT * (row[index][0] != "note") for index in used] for row in cells],
        label_column_count=len(comparison.keys) + (comparison.rows[0].rank is not None) or 1,
    )
    grids = [grid, *build_difference_grids(table, include_paper=False)]
    section = create_section(
        table.title, table.conditions, grids, [*list_failure_notes(table), _NOTE], ""
    )
    section.summary = escape_unprintable(summarize_comparison(comparison))
    return section


def _has_text(column: tuple[tuple[str, str], ...]) -> bool:
    return any(text for _, text in column)


def _format_row(comparison: Comparison, row: ComparisonRow) -> list[tuple[str, str]]:
    """The header and the text of each cell. The first metric of each split has its interval."""
    line = row.line
    cells = [("rank", str(row.rank or ""))]
    cells += [(key, shorten_number(value)) for key, value in row.settings.items()]
    for columns in group_by(comparison.table.columns, lambda c: c.key.partition("/")[0]).values():
        for column in columns:
            estimate = line.compute_estimate(column)
            cells.append((f"{column.label} (%)", f"{estimate.mean:.1f}" if estimate else ""))
            if column is columns[0]:
                bounds = line.compute_interval(column) or ()
                cells.append((INTERVAL_HEADER, " to ".join(f"{bound:.1f}" for bound in bounds)))
    return [
        *cells,
        ("n", str(len(line.series.trials))),
        ("parameters (M)", format_count(line.series.parameter_count, 1e6)),
        ("time", "" if row.seconds is None else format_duration(row.seconds)),
        ("note", row.note),
    ]


def summarize_comparison(comparison: Comparison) -> str:
    """The best row, and whether its lead exceeds the variation between seeds."""
    column, ranked = comparison.table.compared, [row for row in comparison.rows if row.rank]
    if not ranked:
        reason = comparison.unranked_reason
        return reason and f"The rows are not ranked, as {reason}."
    best, *others = ranked
    estimate = best.line.compute_estimate(column)
    assert estimate is not None
    if len(tied := [row.line.label for row in ranked if row.rank == 1]) > 1:
        return f"{len(tied)} rows tie for the best {column.label}, at {estimate.mean:.1f}%."
    summary = f"Best {column.label}: {best.line.label}, at {estimate.mean:.1f}%."
    if best.line.series.failed_runs:
        return f"{summary} It failed to learn, so this ranking means little."
    if not others or not (difference := best.line.compare_with(others[0].line, column)):
        return summary
    lead, interval = format_difference(difference, column.digits)
    summary += f" It leads {others[0].line.label} by {lead.removeprefix('+')} points"
    if not difference.interval:
        return f"{summary}; {difference.no_interval_reason} gives no interval."
    verdict = "more than" if difference.sign else "within"
    return f"{summary} ({INTERVAL_HEADER} {interval}), which is {verdict} the noise of the seeds."


def _describe_metric(row: ComparisonRow, column: Column) -> dict[str, Value]:
    """As fractions, like `metrics.json`."""
    estimate = row.line.compute_estimate(column)
    low, high = row.line.compute_interval(column) or (None, None)
    values = {
        "": estimate.mean if estimate else None,
        "_std": estimate.standard_deviation if estimate else None,
        "_ci_low": low,
        "_ci_high": high,
    }
    return {
        column.key + suffix: None if value is None else value / column.scale
        for suffix, value in values.items()
    }


def format_sweep_csv(comparisons: list[Comparison]) -> str:
    """One line for each row of each comparison, unrounded."""
    keys = dict.fromkeys(key for comparison in comparisons for key in comparison.keys)
    metric_columns: dict[str, Value] = {}
    lines = []
    for comparison in comparisons:
        # Several comparisons differ in these, although none of them varies them.
        shared = {
            "task": comparison.runs[0].record.task,
            "data": comparison.table.conditions["data"],
        }
        for row in comparison.rows:
            series, metrics = row.line.series, dict[str, Value]()
            for column in comparison.table.columns:
                metrics |= _describe_metric(row, column)
            metric_columns |= metrics
            line: dict[str, Value] = {
                "rank": row.rank,
                "n": len(series.trials),
                "seeds": format_seeds(series.runs),
                "parameters": series.parameter_count,
                "seconds": row.seconds,
                "note": row.note,
                "directories": " ".join(run.name for run in series.runs),
            }
            lines.append({**shared, **row.settings, **metrics, **line})
    keys |= dict.fromkeys(["task", "data"] if len(comparisons) > 1 else [])
    return format_csv_rows([*keys, "rank", *metric_columns, *_TRAILING_COLUMNS], lines)
