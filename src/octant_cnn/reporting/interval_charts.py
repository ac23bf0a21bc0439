"""Charts of a table's means with their intervals: by row, and against each swept setting."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from octant_cnn.reporting.comparison import Comparison, ComparisonRow
from octant_cnn.reporting.escaping import escape_unprintable
from octant_cnn.reporting.published import Column
from octant_cnn.reporting.series import group_by
from octant_cnn.reporting.settings import format_settings, parse_number, shorten_number
from octant_cnn.reporting.tables import Line, Table

_WIDTH_INCHES = 9
_MAX_ROW_COUNT = 40
_MAX_COLOR_COUNT = 8
_MAX_NUMERIC_TICK_COUNT = 6
_MIN_LOGARITHMIC_RATIO = 20
_PANELS_PER_ROW = 2


def wrap_label(label: str, width: int = 50) -> str:
    return textwrap.fill(escape_unprintable(label), width, max_lines=3, placeholder=" …")


def _get_axis_label(column: Column) -> str:
    return escape_unprintable(column.label) + " (%)" * (column.scale == 100)


def _compute_error_bars(lines: list[Line], column: Column) -> tuple[np.ndarray, np.ndarray]:
    """The (L,) means, and the (2, L) distances to their intervals' ends, or NaN without one."""
    means = np.array([np.mean(list(line.get_values(column).values())) for line in lines])
    bounds = np.array([line.compute_interval(column) or (np.nan, np.nan) for line in lines])
    return means, np.abs(bounds.T - means)


def draw_row_chart(table: Table) -> Figure | None:
    """The compared metric of each measured row, beside its seeds and the paper's value."""
    column = table.compared
    lines = [line for line in table.lines if line.get_values(column)][:_MAX_ROW_COUNT]
    if not lines:
        return None
    labels = [wrap_label(line.label) for line in lines]
    row_inches = 0.14 + 0.15 * max(label.count("\n") + 1 for label in labels)
    figure = Figure(figsize=(_WIDTH_INCHES, 0.9 + row_inches * len(lines)), layout="constrained")
    axes, positions = figure.subplots(), np.arange(len(lines))
    means, errors = _compute_error_bars(lines, column)
    axes.errorbar(means, positions, xerr=errors, fmt="o", capsize=3, label="mean")
    seeds = [(v, y) for y, line in enumerate(lines) for v in line.get_values(column).values()]
    if len(seeds) > len(lines):
        axes.plot(*zip(*seeds, strict=True), "|", color="black", zorder=3, label="one seed")
    paper = [float(line.paper.get(column.metric, np.nan)) for line in lines]
    if not np.isnan(paper).all():
        axes.plot(paper, positions, "D", color="C1", fillstyle="none", label="paper")
    axes.set_yticks(positions, labels)
    axes.set(xlabel=_get_axis_label(column), ylim=(len(lines) - 0.5, -0.5))
    axes.grid(axis="x", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def draw_setting_charts(comparison: Comparison) -> Figure | None:
    """A panel for each key that takes several values."""
    column = comparison.table.compared
    rows = [row for row in comparison.rows if row.line.get_values(column)]
    keys = [key for key in comparison.keys if len({row.settings[key] for row in rows}) > 1]
    if not keys:
        return None
    column_count, row_count = min(len(keys), _PANELS_PER_ROW), -(-len(keys) // _PANELS_PER_ROW)
    width = _WIDTH_INCHES if column_count > 1 else 0.6 * _WIDTH_INCHES
    figure = Figure(figsize=(width, 3.2 * row_count), layout="constrained")
    for index, key in enumerate(keys):
        _draw_setting_panel(
            figure.add_subplot(row_count, column_count, index + 1), key, rows, column
        )
    return figure


def _draw_setting_panel(axes: Axes, key: str, rows: list[ComparisonRow], column: Column) -> None:
    """In a grid of settings, the rows that agree in all other keys share a colour."""
    values = list(dict.fromkeys(row.settings[key] for row in rows))
    numbers = {value: number for value in values if (number := parse_number(value)) is not None}
    is_numeric = len(numbers) == len(values)
    positions = numbers if is_numeric else {value: float(i) for i, value in enumerate(values)}
    groups = group_by(
        rows, lambda row: format_settings({k: v for k, v in row.settings.items() if k != key})
    )
    is_grid = len(groups) <= _MAX_COLOR_COUNT and len(groups) < len(rows)
    for index, (label, members) in enumerate((groups if is_grid else {"": rows}).items()):
        members = sorted(members, key=lambda row: positions[row.settings[key]])
        offset = 0.08 * (index - (len(groups) - 1) / 2) * (is_grid and not is_numeric)
        means, errors = _compute_error_bars([row.line for row in members], column)
        style: dict[str, Any] = {"fmt": "o-" if is_grid and is_numeric else "o", "capsize": 3}
        x = [positions[row.settings[key]] + offset for row in members]
        axes.errorbar(x, means, yerr=errors, label=wrap_label(label), **style)
    low, high = min(positions.values()), max(positions.values())
    if is_numeric and low > 0 and high >= _MIN_LOGARITHMIC_RATIO * low:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    is_drawn = any(shorten_number(value) != value for value in values)  # by a search
    if not is_numeric or (not is_drawn and len(values) <= _MAX_NUMERIC_TICK_COUNT):
        ticks = [wrap_label(value, 20) for value in positions]
        axes.set_xticks(list(positions.values()), ticks, rotation=30 * (len(values) > 4))
    axes.set(xlabel=wrap_label(key), ylabel=_get_axis_label(column), xmargin=0.1)
    axes.grid(axis="y", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    if is_grid and len(groups) > 1:
        axes.legend(frameon=False, fontsize=8, loc="lower center", bbox_to_anchor=(0.5, 1))
