"""The accuracy of classifiers under each corruption, as a table and a chart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from octant_cnn.preprocessing.corruptions import CORRUPTIONS, format_case, list_cases
from octant_cnn.reporting.code_versions import join_distinct
from octant_cnn.reporting.collect import Collection
from octant_cnn.reporting.estimates import Estimate
from octant_cnn.reporting.interval_charts import wrap_label
from octant_cnn.reporting.layout import Grid, Section, create_section
from octant_cnn.reporting.series import group_by
from octant_cnn.reporting.settings import describe_settings, format_settings
from octant_cnn.reporting.tables import format_run_label

_NOTE = (
    "Overall accuracy in percent, as the mean ± the standard deviation over seeds. Every model "
    "gets the same corrupted shapes. A shape has radius 1, and is filtered and scaled again after "
    "its corruption, as in prediction."
)
_PANELS_PER_ROW = 4

Metrics = Mapping[str, float]


def _get_key(name: str, strength: float) -> str:
    return f"test/robustness/{format_case(name, strength)}"


def has_robustness(metrics: Metrics) -> bool:
    return all(_get_key(*case) in metrics for case in list_cases())


@dataclass(eq=False)
class RobustnessTable:
    conditions: dict[str, str]
    columns: dict[str, Sequence[Metrics]]
    """The metrics of each seed, by the label of their model."""

    def compute_estimate(self, label: str, name: str, strength: float) -> Estimate:
        key = _get_key(name, strength)
        return Estimate.from_values([100 * metrics[key] for metrics in self.columns[label]])


def build_robustness_tables(collection: Collection) -> list[RobustnessTable]:
    """One for each dataset, with a column for each series of runs and for each evaluation."""
    tables: dict[str, RobustnessTable] = {}

    def get_table(data: str) -> RobustnessTable:
        return tables.setdefault(data, RobustnessTable({"data": data}, {}))

    runs = [run for run in collection.runs if has_robustness(run.metrics)]
    for data, members in group_by(runs, lambda run: run.record.data_description).items():
        table = get_table(data)
        settings = {run: describe_settings(run.record) for run in members}
        shared = dict(set.intersection(*(set(own.items()) for own in settings.values())))
        table.conditions["settings"] = format_settings(dict(sorted(shared.items())))
        table.conditions["seeds"] = join_distinct(run.record.seed for run in members)
        all_series = group_by(members, lambda run: run.series_key).values()
        for label, alike in group_by(all_series, lambda s: format_run_label(s[0])).items():
            for series in alike:
                table.columns[series[0].name if len(alike) > 1 else label] = [
                    run.metrics for run in series
                ]
    for name, (record, metrics) in collection.evaluations.items():
        if has_robustness(metrics):
            get_table(record.data_description).columns[name] = [metrics]
    return list(tables.values())


def build_robustness_section(table: RobustnessTable) -> Section:
    rows = [
        [
            CORRUPTIONS[name].title,
            f"{strength:g}" if strength else "",
            *(table.compute_estimate(c, name, strength).format_mean(1) for c in table.columns),
        ]
        for name, strength in list_cases()
    ]
    grid = Grid(["corruption", "strength", *table.columns], rows, label_column_count=2)
    return create_section("Robustness", table.conditions, [grid], [_NOTE], "")


def draw_robustness_chart(table: RobustnessTable) -> Figure:
    """A panel for each corruption, whose curves start from the clean shapes."""
    names = [name for name in CORRUPTIONS if name != "none"]
    row_count = -(-len(names) // _PANELS_PER_ROW)
    figure = Figure(figsize=(9.6, 2.4 * row_count + 0.5), layout="constrained")
    panels = figure.subplots(row_count, _PANELS_PER_ROW, sharey=True, squeeze=False)
    for axes, name in zip(panels.flat, names, strict=False):
        cases = [("none", 0.0), *((name, strength) for strength in CORRUPTIONS[name].strengths)]
        for label in table.columns:
            means = [table.compute_estimate(label, *case).mean for case in cases]
            axes.plot(means, "o-", markersize=4, label=wrap_label(label))
        axes.set_xticks(np.arange(len(cases)), [f"{s:g}" if s else "clean" for _, s in cases])
        axes.set(xlabel=CORRUPTIONS[name].title, ylim=(0, 100))
        axes.grid(axis="y", color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
    figure.supylabel("overall accuracy (%)", fontsize="medium")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    return figure
