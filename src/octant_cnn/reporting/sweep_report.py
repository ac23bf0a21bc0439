"""The table and the report that end a sweep."""

from pathlib import Path
from typing import NamedTuple

from octant_cnn.reporting.collect import Run, collect_runs
from octant_cnn.reporting.comparison import Trial, compare_trials, rank_rows
from octant_cnn.reporting.comparison_layout import build_comparison_section
from octant_cnn.reporting.published import TABLE_NAMES
from octant_cnn.reporting.report import (
    Request,
    print_robustness,
    print_tables,
    warn_of_skipped,
    write_files,
)
from octant_cnn.reporting.settings import Settings
from octant_cnn.reporting.tables import Table, build_paper_tables
from octant_cnn.reporting.terminal import print_section


class Experiment(NamedTuple):
    name: str
    title: str | None = None
    baseline: str | None = None


class Job(NamedTuple):
    swept_values: Settings
    overrides: list[str]
    """Those that a run would record."""
    directory: Path | None
    """Resolved, or None if the job failed."""


class SweepReport(NamedTuple):
    tables: list[Table]
    """Those that were printed."""
    files: list[Path]


def write_sweep_report(
    directory: Path, jobs: list[Job], experiment: Experiment | None
) -> SweepReport:
    """Print the sweep's table, and write the report of all of `directory`, which starts with it."""
    overrides = {job.directory: job.overrides for job in jobs if job.directory}
    own = collect_runs(directory, set(overrides))
    warn_of_skipped(own)
    # An earlier command may have made the same run with other overrides, such as a default value.
    own.runs = [run.replace_overrides(overrides[run.directory.resolve()]) for run in own.runs]
    runs: dict[Path | None, Run] = {run.directory.resolve(): run for run in own.runs}
    trials = [Trial(job.swept_values, runs.get(job.directory)) for job in jobs]
    title = (experiment.title or f"Experiment {experiment.name}") if experiment else "Sweep"
    comparisons = compare_trials(trials, title)
    tables = []
    if experiment and experiment.name in TABLE_NAMES:
        tables = build_paper_tables(experiment.name, own)
        print_tables(tables, [experiment.name])
    for comparison in comparisons:
        if experiment and not tables:
            comparison.assign_baseline(experiment.baseline)
        rank_rows(comparison)
    leading = [c for c in comparisons if len(tables) != 1 or c.is_validated]
    for comparison in leading:
        print_section(build_comparison_section(comparison))
    print_robustness(own)
    request = Request(tables, leading, [c for c in comparisons if c not in leading])
    files = write_files(directory, collect_runs(directory), request)
    return SweepReport([*tables, *(comparison.table for comparison in leading)], files)
