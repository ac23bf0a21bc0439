"""The paper's tables, filled with our runs."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Literal

from octant_cnn.reporting.code_versions import Record
from octant_cnn.reporting.collect import Collection, Run, Setting
from octant_cnn.reporting.conditions import describe_caveat, describe_conditions
from octant_cnn.reporting.estimates import Difference, Estimate, estimate_difference
from octant_cnn.reporting.published import (
    TABLE_NAMES,
    Column,
    PublishedTable,
    Row,
    load_published_table,
)
from octant_cnn.reporting.record import ComplexityRecord
from octant_cnn.reporting.series import (
    Series,
    build_complexity_series,
    build_row_series,
    build_seed_series,
    group_by,
)
from octant_cnn.task_specs import TASK_SPECS


@dataclass(eq=False)
class Line:
    """One series of a table's row, with the row's published values."""

    label: str
    series: Series
    paper: dict[str, Decimal] = field(default_factory=dict)  # by metric
    quoted: bool = False
    variant: str = ""  # what distinguishes it from the other lines of its row
    baseline: "Line | None" = None

    @property
    def status(self) -> Literal["measured", "quoted", "missing"]:
        return "measured" if self.series.trials else "quoted" if self.quoted else "missing"

    def get_values(self, column: Column) -> dict[Hashable, float]:
        """The column's value in each trial that has one, in the table's unit."""
        return {
            weights: metrics[column.metric] * column.scale
            for weights, metrics in self.series.trials.items()
            if column.metric in metrics
        }

    def compute_estimate(self, column: Column) -> Estimate | None:
        values = list(self.get_values(column).values())
        return Estimate.from_values(values) if values else None

    def compute_interval(self, column: Column) -> tuple[float, float] | None:
        """The interval of the mean, which for a percentage ends at 0 and 100."""
        if not (estimate := self.compute_estimate(column)) or not (interval := estimate.interval):
            return None
        low, high = interval
        return (max(low, 0), min(high, 100)) if column.scale == 100 else interval

    def compare_with(self, baseline: "Line", column: Column) -> Difference | None:
        """This line minus `baseline`, or None if either has no value in `column`."""
        values, baseline_values = self.get_values(column), baseline.get_values(column)
        if not values or not baseline_values:
            return None
        paired = values.keys() == baseline_values.keys()
        order = values if paired else baseline_values
        result = estimate_difference(
            list(values.values()), [baseline_values[key] for key in order], paired
        )
        if self.series.failed_runs or baseline.series.failed_runs:
            result = Difference(result.mean, None, no_interval_reason="a failure to learn")
        return replace(result, same_code=self.series.code_version == baseline.series.code_version)

    def compare_published(self, baseline: "Line", column: Column) -> Decimal | None:
        """The paper's value for this line minus that for `baseline`, if it prints both."""
        if column.metric in self.paper and column.metric in baseline.paper:
            return self.paper[column.metric] - baseline.paper[column.metric]
        return None

    def compare_with_baseline(self, column: Column) -> Difference | None:
        return self.compare_with(self.baseline, column) if self.baseline else None

    def select_baseline(self, candidates: "list[Line]") -> "Line | None":
        """The only candidate of this line's code version, or else the only candidate."""
        same_code = [c for c in candidates if c.series.code_version == self.series.code_version]
        matches = same_code or candidates
        return matches[0] if len(matches) == 1 else None


@dataclass(eq=False)
class Table:
    """One table, for one `Setting`."""

    name: str  # such as table7, or other
    title: str
    conditions: dict[str, str]  # data, recipe, budget and overrides; or hardware
    columns: list[Column]
    rows: dict[str, list[Line]]  # by the row's label
    compared: Column
    notes: list[str]
    setting: Setting | None = None  # only for one of the paper's tables that has runs
    caveat: str = ""  # why the values are not comparable with the paper's

    @property
    def lines(self) -> list[Line]:
        return [line for row_lines in self.rows.values() for line in row_lines]

    @property
    def records(self) -> list[Record]:
        return [record for line in self.lines for record in line.series.records]

    @property
    def runs(self) -> list[Run]:
        return [run for line in self.lines for run in line.series.runs]

    def includes(self, other: "Table") -> bool:
        """Whether `other` is the same table, of no other results than these."""
        if self.name != other.name:
            return False
        if not other.runs:  # it holds measurements
            return all(record in self.records for record in other.records)
        return {run.key for run in self.runs} >= {run.key for run in other.runs}


def build_tables(collection: Collection) -> list[Table]:
    """Every table that has a run, once for each setting; then the runs that are in none."""
    tables = [table for name in TABLE_NAMES for table in build_paper_tables(name, collection)]
    used = {run for table in tables for run in table.runs}
    tested = [run for run in collection.runs if not run.is_tuning]
    groups = group_by(tested, lambda run: (run.record.task, run.setting))
    return tables + [
        _build_other_runs_table(runs, used)
        for _, runs in sorted(groups.items())
        if not used.issuperset(runs)
    ]


def select_tables_with_runs(tables: list[Table]) -> list[Table]:
    """All but those whose single row, the full model, is already in an earlier table."""
    selected, shown_runs = [], set[Run]()
    for table in tables:
        row_count = sum(bool(line.series.runs) for line in table.lines)
        if row_count != 1 or not shown_runs.issuperset(table.runs):
            selected.append(table)
            shown_runs.update(table.runs)
    return selected


def build_paper_tables(name: str, collection: Collection) -> list[Table]:
    """One of the paper's tables, once for each setting that it has a run in."""
    paper = load_published_table(name)
    if paper.join == "complexity":
        records_by_machine = group_by(
            collection.complexities.values(), lambda r: (r.hardware, r.points)
        )
        return [
            _build_complexity_table(name, records)
            for _, records in sorted(records_by_machine.items())
        ]
    tables = []
    for setting, runs in sorted(group_by(collection.runs, lambda run: run.setting).items()):
        rows = {row.label: _select_row_runs(paper, row, runs) for row in paper.rows}
        if members := [run for row_runs in rows.values() for run in row_runs]:
            series = {label: build_row_series(paper, row_runs) for label, row_runs in rows.items()}
            table = _build_table(name, describe_conditions(members), series)
            tables.append(replace(table, setting=setting, caveat=describe_caveat(members)))
    return tables


def build_empty_table(name: str) -> Table:
    return _build_table(name, {"data": "no finished run"}, {})


def _select_row_runs(paper: PublishedTable, row: Row, runs: list[Run]) -> list[Run]:
    specs = paper.list_run_specs(row)
    return [
        run
        for run in runs
        if (run.record.task, run.record.model, run.record.ablation, run.record.test_area) in specs
        and not run.is_tuning
    ]


def _build_complexity_table(name: str, records: list[ComplexityRecord]) -> Table:
    series = {
        row.label: build_complexity_series(
            [record for record in records if record.model == row.model]
        )
        for row in load_published_table(name).rows
    }
    conditions = {
        "data": f"one cloud of {records[0].points} points, full-size networks",
        "hardware": records[0].hardware,
    }
    return _build_table(name, conditions, series)


def _build_table(name: str, conditions: dict[str, str], series: dict[str, list[Series]]) -> Table:
    paper = load_published_table(name)
    lines = {
        row.label: _build_row_lines(paper, row, series.get(row.label, [])) for row in paper.rows
    }
    notes = [f"The paper's figures are for {paper.data}, at full size.", *paper.notes]
    if any(len(row_lines) > 1 for row_lines in lines.values()):
        notes.append("A row has one line for each code version and each setting not named here.")
    all_lines = [line for row_lines in lines.values() for line in row_lines]
    for row in paper.rows:
        if baseline := row.baseline or paper.baseline:
            _assign_baselines(lines[row.label], lines[baseline])
    columns = paper.columns + _build_class_columns(paper, all_lines)
    compared = next((c for c in columns if c.label == paper.compared), columns[0])
    title = f"Table {name.removeprefix('table')}. {paper.title}"
    return Table(name, title, conditions, columns, lines, compared, notes)


def _build_row_lines(paper: PublishedTable, row: Row, row_series: list[Series]) -> list[Line]:
    values = zip(paper.columns, row.values, strict=True)
    published_values = {column.metric: value for column, value in values if value is not None}
    # Releases of a dataset differ in the letter case of their class names.
    spelling = {column.metric.casefold(): column.metric for column in paper.columns}
    for series in row_series:
        series.trials = {
            weights: {spelling.get(key.casefold(), key): value for key, value in metrics.items()}
            for weights, metrics in series.trials.items()
        }
    return label_lines(
        row.label, row_series or [Series()], paper=published_values, quoted=row.quoted
    )


def label_lines(
    label: str, row_series: list[Series], paper: dict[str, Decimal], quoted: bool = False
) -> list[Line]:
    """One line for each series. Its label names what differs between the series."""
    names_differ = len({series.name for series in row_series}) > 1
    code_differs = len({series.code_version for series in row_series}) > 1
    lines = []
    for series in row_series:
        parts = [series.name] if names_differ else []
        if code_differs and series.code_version:
            parts.append(series.code_version.label)
        lines.append(Line(", ".join([label, *parts]), series, paper, quoted, ", ".join(parts)))
    return lines


def _assign_baselines(lines: list[Line], baselines: list[Line]) -> None:
    """Give each line its baseline, unless there is none or the choice is ambiguous."""
    for line in lines:
        if line not in baselines and not line.quoted:
            line.baseline = line.select_baseline(baselines)


def _build_class_columns(paper: PublishedTable, lines: list[Line]) -> list[Column]:
    if not paper.per_class:
        return []
    keys = {key for line in lines for metrics in line.series.trials.values() for key in metrics}
    return [
        Column(label=key.removeprefix(paper.per_class), key=key)
        for key in sorted(keys - {column.metric for column in paper.columns})
        if key.startswith(paper.per_class)
    ]


def _build_other_runs_table(runs: list[Run], used: set[Run]) -> Table:
    """The runs of one task and setting that no table uses, each against its unablated model."""
    variants = group_by(runs, lambda r: (r.record.model, r.record.test_area, *r.record.ablation))
    lines: dict[tuple, list[Line]] = {}
    for key, members in variants.items():
        groups = group_by(members, lambda run: run.series_key).values()
        lines[key] = label_lines(
            format_run_label(members[0]), [build_seed_series(g) for g in groups], paper={}
        )
    for key, variant in lines.items():
        _assign_baselines(variant, lines.get(key[:2], []))
    all_lines = sorted(
        (line for variant in lines.values() for line in variant), key=lambda line: line.label
    )
    unused = [line for line in all_lines if not used.issuperset(line.series.runs)]
    baselines = [line.baseline for line in unused]
    shown = {line.label: [line] for line in all_lines if line in unused or line in baselines}
    task = runs[0].record.task
    columns = [
        Column(label=label, key=key) for label, key in TASK_SPECS[task].headline_metrics.items()
    ]
    title = f"Runs outside the paper's tables: {task} (%)"
    return Table("other", title, describe_conditions(runs), columns, shown, columns[0], [])


def format_run_label(run: Run) -> str:
    record = run.record
    fold = "" if record.test_area is None else f", area {record.test_area}"
    return " + ".join([record.model, *record.ablation]) + fold
