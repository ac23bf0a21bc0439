"""The report as CSV."""

from collections.abc import Iterator

from octant_cnn.reporting.claims import ClaimGroup, Verdict
from octant_cnn.reporting.code_versions import describe_code
from octant_cnn.reporting.conditions import describe_caveat, describe_conditions, format_seeds
from octant_cnn.reporting.escaping import Value, format_csv_rows
from octant_cnn.reporting.estimates import Difference
from octant_cnn.reporting.layout import FAILURE_MARK
from octant_cnn.reporting.published import Column
from octant_cnn.reporting.tables import Line, Table

# The header of every release starts with this, which identifies the file as a report.
# New columns are appended.
CSV_START = (
    "table,row,column,metric,status,mean,std,n,paper,baseline,difference,ci_low,ci_high,verdict,"
    "dataset,data,fingerprint,recipe,budget,epochs,overrides,hardware,note"
)
_COLUMNS = [*CSV_START.split(","), "code", "commit", "parameters", "flops", "seeds", "caveat"]


def _describe_difference(difference: Difference) -> dict[str, Value]:
    low, high = difference.interval or (None, None)
    return {"difference": difference.mean, "ci_low": low, "ci_high": high}


def _describe_cell(table: Table, line: Line, column: Column) -> dict[str, Value]:
    row: dict[str, Value] = {
        "table": table.name,
        "row": line.label,
        "column": column.label,
        "metric": column.metric,
        "status": "quoted" if line.quoted else "missing",
        "n": 0,
        "paper": line.paper.get(column.metric),
        "note": "; ".join(
            [FAILURE_MARK] * bool(line.series.failed_runs) + line.series.missing_runs
        ),
        **table.conditions,
        **describe_code(line.series.records),
        "parameters": line.series.parameter_count,
        "flops": line.series.flop_count,
        "seeds": format_seeds(line.series.runs),
        "caveat": table.caveat,
    }
    if estimate := line.compute_estimate(column):
        row.update(
            status="measured",
            mean=estimate.mean,
            std=estimate.standard_deviation,
            n=estimate.seed_count,
        )
    if (
        line.baseline
        and column == table.compared
        and (difference := line.compare_with_baseline(column))
    ):
        row.update(baseline=line.baseline.label, verdict=difference.verdict)
        row |= _describe_difference(difference)
    return row


def _describe_claims(group: ClaimGroup) -> Iterator[dict[str, Value]]:
    common_fields: dict[str, Value] = {
        "table": "claims" if group.from_paper else "questions",
        **describe_conditions(group.runs),
        "caveat": describe_caveat(group.runs),
    }
    for result in group.results:
        claim_fields = common_fields | {
            "column": result.column.label,
            "metric": result.column.metric,
            "paper": result.paper_difference,
            "note": result.table_name,
        }
        if not result.comparisons:
            yield {
                **claim_fields,
                "row": result.claim.text,
                "status": "missing",
                "verdict": Verdict.NOT_RUN,
            }
        for comparison in result.comparisons:
            yield {
                **claim_fields,
                "row": result.get_label(comparison),
                "status": "measured",
                "baseline": comparison.lower.label,
                "verdict": comparison.verdict + comparison.difference.qualifiers,
                "seeds": format_seeds(comparison.runs),
                **_describe_difference(comparison.difference),
                **describe_code([run.record for run in comparison.runs]),
            }


def format_csv(tables: list[Table], claim_groups: list[ClaimGroup]) -> str:
    """One line for each cell of each table, then for each claim, with numbers unrounded."""
    rows = [
        _describe_cell(table, line, column)
        for table in tables
        for line in table.lines
        for column in table.columns
    ]
    rows += [row for group in claim_groups for row in _describe_claims(group)]
    return format_csv_rows(_COLUMNS, rows)
