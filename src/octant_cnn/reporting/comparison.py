"""A table of runs with a row for each combination of settings, ranked on validation data."""

import logging
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from octant_cnn.reporting.code_versions import join_distinct
from octant_cnn.reporting.collect import Run
from octant_cnn.reporting.layout import FAILURE_MARK
from octant_cnn.reporting.metric_keys import list_test_keys, list_validation_keys
from octant_cnn.reporting.published import Column
from octant_cnn.reporting.series import Series, build_seed_series, group_by
from octant_cnn.reporting.settings import (
    DEFAULT,
    GROUP_KEYS,
    Settings,
    describe_settings,
    format_settings,
    look_up_setting,
    normalize_value,
    parse_number,
    read_config,
    select_row_settings,
)
from octant_cnn.reporting.tables import Line, Table, label_lines
from octant_cnn.task_specs import TASK_SPECS

log = logging.getLogger(__name__)

COMPARISON_NAME = "sweep"
_TIE_TOLERANCE = 1e-9


class Trial(NamedTuple):
    """A job of a sweep: the values of the swept keys, and its run unless it failed."""

    settings: Settings
    run: Run | None


@dataclass(eq=False)
class ComparisonRow:
    settings: Settings
    line: Line
    failed_job_count: int = 0
    rank: int | None = None

    @property
    def seconds(self) -> float | None:
        """The mean of its runs."""
        times = [run.record.seconds for run in self.line.series.runs]
        return fmean(known) if (known := [time for time in times if time is not None]) else None

    @property
    def note(self) -> str:
        count = self.failed_job_count
        notes = [self.line.variant, f"{count} failed job{'s' * (count > 1)}" if count else ""]
        notes.append(FAILURE_MARK if self.line.series.failed_runs else "")
        return "; ".join(filter(None, notes))


@dataclass(eq=False)
class Comparison:
    """`rows` are in the order of the lines of `table`."""

    table: Table
    rows: list[ComparisonRow]
    unranked_reason: str = ""

    @property
    def keys(self) -> list[str]:
        return list(self.rows[0].settings)

    @property
    def runs(self) -> list[Run]:
        return [run for row in self.rows for run in row.line.series.runs]

    @property
    def is_validated(self) -> bool:
        return self.table.compared.key.startswith("val/")

    def assign_baseline(self, baseline: str | None) -> None:
        """Compare each row with the one that has all of the `key=value` pairs in `baseline`.

        By default that is the row without an ablation, or else the first. Ranking is ignored.
        """
        pairs = set(baseline.split()) if baseline else {"ablation=none"}
        matches = [r for r in self.rows if pairs <= {f"{k}={v}" for k, v in r.settings.items()}]
        if baseline and not matches:
            # The command line may have narrowed the experiment to other rows.
            log.warning(
                "experiment.baseline=%s matches no row, so no differences are shown; the rows: %s",
                *(baseline, ", ".join(row.line.label for row in self.rows)),
            )
            return
        # With several matches, as one for each model, a row takes the one that is most like it.
        for row in self.rows:
            if row not in (candidates := matches or self.rows[:1]):
                own = row.settings.items()
                row.line.baseline = max(
                    candidates, key=lambda c: len(own & c.settings.items())
                ).line


def compare_trials(trials: list[Trial], title: str) -> list[Comparison]:
    """One comparison for each task that has a finished run, as tasks share no metric."""
    comparisons = []
    for task in dict.fromkeys(trial.run.record.task for trial in trials if trial.run):
        members = [trial for trial in trials if trial.settings.get("task", task) == task]
        comparisons.append(_build_comparison(members, f"{title}: {TASK_SPECS[task].title}"))
    return comparisons


def rank_rows(comparison: Comparison) -> None:
    """Order the rows by the validation metric, if they all have it from the same data."""
    rows, column = comparison.rows, comparison.table.compared
    means = {row: e.mean for row in rows if (e := row.line.compute_estimate(column))}
    if len(rows) < 2:
        return
    if not comparison.is_validated:
        comparison.unranked_reason = (
            "the test split chooses nothing. Set dataset.val_fraction to rank on validation data"
        )
    elif len({(_describe_validation_data(r), r.record.test_area) for r in comparison.runs}) > 1:
        comparison.unranked_reason = "the rows are validated on different data"
    else:
        for row, mean in means.items():
            row.rank = 1 + sum(other > mean + _TIE_TOLERANCE for other in means.values())
        rows.sort(key=lambda row: row.rank or len(means) + 1)
        comparison.table.rows = _group_lines(rows)


def _group_lines(rows: list[ComparisonRow]) -> dict[str, list[Line]]:
    """Two draws of a search may round to the same label."""
    return group_by((row.line for row in rows), lambda line: line.label)


def compare_runs(runs: list[Run]) -> list[Comparison]:
    """Compare the runs of each task and dataset, by the settings in which their records differ."""
    comparisons = []
    groups = group_by(runs, lambda run: (run.record.task, *_describe_validation_data(run)))
    for _, members in sorted(groups.items()):
        trials = sorted(_describe_differences(members), key=_get_natural_order)
        comparisons += compare_trials(trials, "Runs by setting")
        rank_rows(comparisons[-1])
    return comparisons


def _describe_validation_data(run: Run) -> tuple[str, str, str]:
    record = run.record
    fraction = describe_settings(record).get("dataset.val_fraction", "0")
    return record.data_fingerprint, record.data_description, f"{parse_number(fraction)}"


def _describe_differences(runs: list[Run]) -> list[Trial]:
    """Where a run lacks another's override, its value is that of its `config.yaml`."""
    settings = {run: describe_settings(run.record) for run in runs}
    keys = list(dict.fromkeys(key for own in settings.values() for key in own))
    for run, own in settings.items():
        if missing := [key for key in keys if key not in own]:
            config = read_config(run.directory)
            own |= {key: look_up_setting(config, key) for key in missing}
    for key in keys:  # one spelling for each value, such as 0.001 for 1e-3
        spellings: dict[object, str] = {}
        for own in settings.values():
            own[key] = spellings.setdefault(normalize_value(own[key]), own[key])
    keys = [key for key in keys if len({own[key] for own in settings.values()}) > 1]
    return [Trial({key: own[key] for key in keys}, run) for run, own in settings.items()]


def _get_natural_order(trial: Trial) -> list[tuple[bool, float, str]]:
    return [
        (value not in ("none", DEFAULT), parse_number(value) or 0, value)
        for value in trial.settings.values()
    ]


def _build_comparison(trials: list[Trial], title: str) -> Comparison:
    keys = list(dict.fromkeys(k for trial in trials for k in select_row_settings(trial.settings)))
    rows = []
    groups = group_by(trials, lambda t: tuple(t.settings.get(key, DEFAULT) for key in keys))
    for values, members in groups.items():
        settings = dict(zip(keys, values, strict=True))
        runs = dict.fromkeys(trial.run for trial in members if trial.run)
        series = list(map(build_seed_series, group_by(runs, lambda run: run.series_key).values()))
        failed_job_count = sum(trial.run is None for trial in members)
        for line in label_lines(format_settings(settings) or "all runs", series or [Series()], {}):
            rows.append(ComparisonRow(settings, line, failed_job_count))
    all_runs = [trial.run for trial in trials if trial.run]
    columns = _select_columns(all_runs)
    lines = _group_lines(rows)
    conditions = _describe_shared_conditions(all_runs, keys)
    return Comparison(
        Table(COMPARISON_NAME, title, conditions, columns, lines, columns[0], []), rows
    )


def _select_columns(runs: list[Run]) -> list[Column]:
    """The headline metrics that a run has. Validation leads, if all runs have it."""
    task = runs[0].record.task
    validation, test = list_validation_keys(task), list_test_keys(task)
    is_validated = all(validation[0] in run.metrics for run in runs)
    keys = validation + test if is_validated else test + validation
    present = [key for key in keys if any(key in run.metrics for run in runs)]
    return [Column(label=key, key=key) for key in present or keys[:1]]


def _describe_shared_conditions(runs: list[Run], swept_keys: list[str]) -> dict[str, str]:
    first, *others = (describe_settings(run.record) for run in runs)
    shared = {
        key: value
        for key, value in first.items()
        if key not in swept_keys and all(other.get(key) == value for other in others)
    }
    return {key: shared.pop(key) for key in GROUP_KEYS if key in shared} | {
        "data": join_distinct(run.record.data_description for run in runs),
        "epochs": join_distinct(run.record.epochs for run in runs),
        "overrides": format_settings(shared),
    }
