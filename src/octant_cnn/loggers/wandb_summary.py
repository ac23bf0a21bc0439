"""The wandb run that holds a sweep's comparison and its report."""

from pathlib import Path
from typing import Any

from octant_cnn.io.hashing import hash_values
from octant_cnn.loggers.wandb_session import WandbDestination, WandbSession, open_wandb_session
from octant_cnn.reporting.layout import format_setting
from octant_cnn.reporting.tables import Table

SUMMARY_JOB_TYPE, TABLE_KEY, CHART_KEY = "summary", "comparison", "comparison_chart"
CHART_FIELDS: dict[str, Any] = {"label": "row", "value": "value"}

_COLUMNS = (
    *("row", "metric", "mean", "ci_low", "ci_high", "n", "paper"),
    *("parameters", "failed_to_learn", "conditions"),
)


def _list_rows(tables: list[Table]) -> list[dict[str, Any]]:
    """The compared metric of each row that is not quoted, in its table's unit."""
    rows = []
    for table in tables:
        column, conditions = table.compared, format_setting(table.conditions)
        for line in (line for line in table.lines if not line.quoted):
            estimate, paper = line.compute_estimate(column), line.paper.get(column.metric)
            values = (
                *(line.label, column.key, estimate and estimate.mean),
                *(line.compute_interval(column) or (None, None)),
                *(len(line.series.trials), None if paper is None else float(paper)),
                *(line.series.parameter_count, bool(line.series.failed_runs), conditions),
            )
            rows.append(dict(zip(_COLUMNS, values, strict=True)))
    return rows


def _log_comparison(session: WandbSession, rows: list[dict[str, Any]], files: list[Path]) -> None:
    import wandb

    columns: list[Any] = list(_COLUMNS)
    table = wandb.Table(columns=columns, data=[list(row.values()) for row in rows])
    # wandb's chart would merge the bars of equal labels.
    has_repeats = len({row["row"] for row in rows}) < len(rows)
    bars = [
        [row["row"] + f" [{row['conditions']}]" * has_repeats + suffix, row[key]]
        for row in rows
        for key, suffix in (("mean", ""), ("paper", " (paper)"))
        if row[key] is not None
    ]
    bar_columns: list[Any] = list(CHART_FIELDS.values())
    title = ", ".join(dict.fromkeys(row["metric"] for row in rows))
    chart = wandb.plot.bar(wandb.Table(columns=bar_columns, data=bars), title=title, **CHART_FIELDS)
    session.log_row({TABLE_KEY: table, CHART_KEY: chart})
    report = wandb.Artifact(f"report-{session.run.id}", type="report")
    for file in files:
        report.add_file(str(file))
    session.run.log_artifact(report)


def log_summary(
    destination: WandbDestination, tags: list[str], tables: list[Table], files: list[Path]
) -> None:
    """Send `tables` and the report's `files`, unless wandb has the same rows already."""
    rows = _list_rows(tables)
    if destination.has_received(revision := hash_values(rows, tags)):
        return
    name = f"{destination.group} summary"
    options = {"name": name, "tags": tags, "job_type": SUMMARY_JOB_TYPE}
    with open_wandb_session(destination, revision, **options) as session:
        if session:
            session.send(lambda: _log_comparison(session, rows, files))
