"""Grouping the runs of a table's row into one set of metrics per seed."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from statistics import fmean, pvariance

import numpy as np

from octant_cnn.metrics.confusion import compute_confusion_metrics
from octant_cnn.reporting.code_versions import CodeVersion, Record, get_code_version
from octant_cnn.reporting.collect import Run
from octant_cnn.reporting.published import PublishedTable
from octant_cnn.reporting.record import ComplexityRecord, Confusion


@dataclass
class Series:
    """Results that may be averaged."""

    name: str = ""  # distinguishes it from a series of the same code with other settings
    records: list[Record] = field(default_factory=list)  # all of one code version
    # Metrics by the weights that were tested, so that two rows on the same weights can be paired.
    trials: dict[Hashable, dict[str, float]] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)  # those that contributed to `trials`
    missing_runs: list[str] = field(default_factory=list)

    @property
    def code_version(self) -> CodeVersion | None:
        return get_code_version(self.records[0]) if self.records else None

    @property
    def failed_runs(self) -> list[Run]:
        """Those whose network failed to learn."""
        return [run for run in self.runs if run.failure]

    @property
    def parameter_count(self) -> int | None:
        """The maximum over its runs, as folds may differ in their number of classes."""
        return max((run.record.parameters for run in self.runs), default=None)

    @property
    def flop_count(self) -> int | None:
        return max(filter(None, (run.record.flops for run in self.runs)), default=None)


def group_by[Item, Key: Hashable](
    items: Iterable[Item], key: Callable[[Item], Key]
) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def build_row_series(table: PublishedTable, runs: list[Run]) -> list[Series]:
    """Usually one series. There are more if the code or an unnamed setting differs."""
    groups = list(group_by(runs, lambda run: run.series_key).values())
    if table.join == "turns":
        return [_join_rotations(table, group) for group in _merge_series_by_weights(groups)]
    if table.join == "folds":
        return [_join_folds(table, group) for group in groups]
    return [build_seed_series(group) for group in groups]


def build_seed_series(runs: list[Run]) -> Series:
    trials: dict[Hashable, dict[str, float]] = {_get_weights_key(run): run.metrics for run in runs}
    return replace(_create_series(runs), trials=trials, runs=runs)


def build_complexity_series(records: list[ComplexityRecord]) -> list[Series]:
    """Repeated timings of one network are averaged."""
    metric_fields = {"parameters", "flops", "latency_ms", "memory_mb"}
    groups = group_by(records, lambda r: (r.parameters, r.flops, get_code_version(r)))
    return [
        Series(
            f"{parameter_count} parameters",
            list(group),
            {index: record.model_dump(include=metric_fields) for index, record in enumerate(group)},
        )
        for (parameter_count, _, _), group in groups.items()
    ]


def _create_series(runs: list[Run]) -> Series:
    """A series of `runs` that has no trials yet."""
    return Series(f"series {runs[0].record.series_id[:8]}", [run.record for run in runs])


def _get_weights_key(run: Run) -> tuple[int, str, CodeVersion]:
    return run.record.seed, run.record.training_id, get_code_version(run.record)


def _group_by_seed(runs: list[Run]) -> list[tuple[int, list[Run]]]:
    return sorted(group_by(runs, lambda run: run.record.seed).items())


def _join_folds(table: PublishedTable, runs: list[Run]) -> Series:
    series = _create_series(runs)
    for seed, folds in _group_by_seed(runs):
        confusions = {run.record.test_area: run.confusion for run in folds if run.confusion}
        if missing := [str(area) for area in table.folds if area not in confusions]:
            noun = "folds" if len(missing) > 1 else "fold"
            series.missing_runs.append(f"seed {seed} lacks {noun} {', '.join(missing)}")
            continue
        metrics = compute_confusion_metrics(
            *_sum_confusions_by_class_name(list(confusions.values()))
        )
        weights = frozenset(map(_get_weights_key, folds))
        series.trials[weights] = {f"test/{key}": value for key, value in metrics.items()}
        series.runs += folds
    return series


def _sum_confusions_by_class_name(confusions: list[Confusion]) -> tuple[np.ndarray, list[str]]:
    names = list(dict.fromkeys(name for matrix in confusions for name in matrix.class_names))
    total = np.zeros((len(names), len(names)))
    for confusion in confusions:
        order = [names.index(name) for name in confusion.class_names]
        total[np.ix_(order, order)] += confusion.matrix
    return total, names


def _merge_series_by_weights(groups: list[list[Run]]) -> list[list[Run]]:
    """Merge the series that test the same weights at different angles."""

    def can_merge(group: list[Run], others: list[Run]) -> bool:
        weights = set(map(_get_weights_key, group))
        has_new_angle = all(run.record.ablation != group[0].record.ablation for run in others)
        return has_new_angle and not weights.isdisjoint(map(_get_weights_key, others))

    merged: list[list[Run]] = []
    for group in sorted(groups, key=len, reverse=True):
        if match := next((others for others in merged if can_merge(group, others)), None):
            match.extend(group)
        else:
            merged.append(list(group))
    return merged


def _join_rotations(table: PublishedTable, runs: list[Run]) -> Series:
    angles = {c.ablation: c for c in table.columns if c.key.startswith("test/")}
    series = replace(_create_series(runs), runs=runs)
    for seed, seed_runs in _group_by_seed(runs):
        metrics = {}
        for run in seed_runs:
            column = angles[next((name for name in run.record.ablation if name in angles), None)]
            metrics[column.metric] = run.metrics[column.key]
        if missing := [column.label for column in angles.values() if column.metric not in metrics]:
            series.missing_runs.append(f"seed {seed} lacks {', '.join(missing)}")
        else:
            metrics |= {"mean": fmean(metrics.values()), "variance": pvariance(metrics.values())}
        series.trials[_get_weights_key(seed_runs[0])] = metrics
    return series
