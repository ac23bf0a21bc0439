"""Writing the report of a directory of runs, and printing its tables."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from octant_cnn.console import out
from octant_cnn.errors import InputError
from octant_cnn.io.atomic import write_text
from octant_cnn.reporting import documents, layout, spreadsheet
from octant_cnn.reporting.claim_layout import build_claims_section, build_summary_section
from octant_cnn.reporting.claims import evaluate_claims
from octant_cnn.reporting.collect import Collection, collect_runs
from octant_cnn.reporting.comparison import COMPARISON_NAME, Comparison, compare_runs
from octant_cnn.reporting.comparison_layout import (
    SWEEP_CSV_HEADER_END,
    build_comparison_section,
    format_sweep_csv,
)
from octant_cnn.reporting.escaping import escape_unprintable
from octant_cnn.reporting.page import HTML_START, render_html_page
from octant_cnn.reporting.published import TABLE_NAMES
from octant_cnn.reporting.robustness import (
    RobustnessTable,
    build_robustness_section,
    build_robustness_tables,
)
from octant_cnn.reporting.tables import (
    Table,
    build_empty_table,
    build_paper_tables,
    build_tables,
    select_tables_with_runs,
)
from octant_cnn.reporting.terminal import print_section

log = logging.getLogger(__name__)

SWEEP_FILE, PAGE_FILE = "sweep.csv", "report.html"
# An existing file is replaced only if its first line holds its signature.
_FILE_SIGNATURES = {
    SWEEP_FILE: SWEEP_CSV_HEADER_END,
    "report.md": documents.MARKDOWN_START,
    "report.tex": documents.LATEX_START,
    "report.csv": spreadsheet.CSV_START,
    PAGE_FILE: HTML_START,
}


class Request(NamedTuple):
    """What a command asked for, and what therefore starts the report."""

    tables: list[Table]
    comparisons: list[Comparison]
    other_comparisons: list[Comparison]
    """These repeat what the tables show, so only the page and `sweep.csv` hold them."""


def write_report(directory: Path, only: str | None = None) -> Path:
    """Print the tables of the runs below `directory`, write the report there, and return its page.

    `only` (such as "table7") narrows what is printed. The files always cover all of `directory`,
    so that one table's report does not displace another's.
    """
    collection = collect_runs(directory)
    warn_of_skipped(collection)
    request = build_request(collection, only)
    if only and only in TABLE_NAMES:
        print_tables(request.tables or [build_empty_table(only)], [only])
    else:
        for comparison in request.comparisons:
            print_section(build_comparison_section(comparison))
    if only is None:
        print_tables(build_tables(collection), TABLE_NAMES)
        print_robustness(collection)
    write_files(directory, collection, request)
    return directory / PAGE_FILE


def build_request(collection: Collection, only: str | None = None) -> Request:
    """The request for the table named `only`, or else for all of `collection`."""
    if only not in (None, COMPARISON_NAME, *TABLE_NAMES):
        raise InputError(
            f"unknown table '{only}': expected table1 to {TABLE_NAMES[-1]}, or {COMPARISON_NAME}"
        )
    comparisons = [c for c in compare_runs(collection.runs) if len(c.rows) > 1 or _is_tuning(c)]
    leading = [c for c in comparisons if only == COMPARISON_NAME or _adds_to_tables(c)]
    tables = build_paper_tables(only, collection) if only and only in TABLE_NAMES else []
    return Request(tables, leading, [c for c in comparisons if c not in leading])


def _is_tuning(comparison: Comparison) -> bool:
    return any(run.is_tuning for run in comparison.runs)


def _adds_to_tables(comparison: Comparison) -> bool:
    """The paper's tables hold no validation metric, and each has the runs of one setting."""
    setting_count = len({run.setting for run in comparison.runs})
    return comparison.is_validated or _is_tuning(comparison) or setting_count > 1


def warn_of_skipped(collection: Collection) -> None:
    for name, reason in collection.skipped.items():
        log.warning("skipped %s", escape_unprintable(f"{name}: {reason}"))


def print_tables(tables: list[Table], names: list[str]) -> None:
    """Print `tables`, and the verdicts on the claims of the tables called `names`."""
    for table in tables if len(names) == 1 else select_tables_with_runs(tables):
        print_section(layout.build_table_section(table))
    for group in evaluate_claims(tables, names):
        print_section(build_claims_section(group))
    if tables:
        out.print(layout.LEGEND, style="dim")


def print_robustness(collection: Collection) -> None:
    for table in build_robustness_tables(collection):
        print_section(build_robustness_section(table))


def write_files(directory: Path, collection: Collection, request: Request) -> list[Path]:
    """Write the report of all of `collection` into `directory`, and return its files."""
    if not (collection.runs or collection.complexities or build_robustness_tables(collection)):
        raise InputError(f"{directory} holds no finished run")
    has_comparison = bool(request.comparisons or request.other_comparisons)
    names = [name for name in _FILE_SIGNATURES if has_comparison or name != SWEEP_FILE]
    for name in names:
        _reject_foreign_file(directory / name)
    for name, text in _render_files(collection, request):
        write_text(directory / name, text)
    message = f"Wrote {directory / PAGE_FILE}, and beside it {', '.join(names[:-1])}"
    out.print(escape_unprintable(message))
    return [directory / name for name in names]


def _reject_foreign_file(path: Path) -> None:
    signature = _FILE_SIGNATURES[path.name].encode()
    if path.exists() and signature not in path.read_bytes().partition(b"\n")[0]:
        raise InputError(f"{path} was not written by octant-report: move it, and try again")


def _render_files(collection: Collection, request: Request) -> Iterator[tuple[str, str]]:
    if comparisons := request.comparisons + request.other_comparisons:
        yield SWEEP_FILE, format_sweep_csv(comparisons)
    tables = build_tables(collection)
    # The directory may hold more seeds of a requested table.
    requested = [
        next((t for t in tables if t.setting == own.setting and t.includes(own)), own)
        for own in request.tables
    ]
    remaining = [
        table
        for table in select_tables_with_runs(tables)
        if not any(other.includes(table) for other in requested)
    ]
    claim_groups = evaluate_claims(tables)
    verdicts = [build_summary_section(claim_groups)] if claim_groups else []
    verdicts += map(build_claims_section, claim_groups)
    leading = _build_sections([*requested, *request.comparisons])
    leading |= {build_robustness_section(t): t for t in build_robustness_tables(collection)}
    following, trailing = _build_sections(remaining), _build_sections(request.other_comparisons)
    sections = [*leading, *verdicts, *following]
    lists = [layout.build_skipped_section(collection.skipped)] if collection.skipped else []
    if collection.runs:
        lists.append(layout.build_runs_section(collection.runs, [*requested, *remaining]))
    yield "report.md", documents.format_markdown(sections + lists)
    yield "report.tex", documents.format_latex(sections)
    yield "report.csv", spreadsheet.format_csv(tables, claim_groups)
    sources = leading | following | trailing
    yield PAGE_FILE, render_html_page([*sections, *trailing], lists, collection.runs, sources)


def _build_sections(
    sources: Sequence[Table | Comparison],
) -> dict[layout.Section, Table | Comparison | RobustnessTable]:
    return {
        layout.build_table_section(source)
        if isinstance(source, Table)
        else build_comparison_section(source): source
        for source in sources
    }
