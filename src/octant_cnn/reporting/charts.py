"""Learning curves and confusion matrices."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from octant_cnn.reporting.history import History, read_history
from octant_cnn.reporting.record import Confusion

Curves = dict[str, dict[float, float]]  # column -> epoch -> value


def to_curves(history: History) -> Curves:
    """The `train/<metric>` and `val/<metric>` columns."""
    curves: Curves = {}
    for row in history:
        for key, value in row.items():
            if key.rpartition("/")[0] in ("train", "val"):
                curves.setdefault(key, {})[row["epoch"]] = value
    return curves


def read_curves(run_directory: Path) -> Curves:
    return to_curves(read_history(run_directory))


def _is_metric(key: str) -> bool:
    return key.endswith(("accuracy", "/oa", "macc", "iou", "iou_3d"))


def _plot_curve(axes: Axes, curve: dict[float, float], scale: float, **style: Any) -> None:
    epochs, values = np.array(sorted(curve.items())).T
    axes.plot(epochs, scale * values, marker="." if len(epochs) < 30 else "", **style)


def _format_axes(axes: Axes, label: str) -> None:
    axes.set(xlabel="epoch", ylabel=label, visible=bool(axes.lines))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)


def draw_curves(curves: Curves) -> Figure:
    """Losses on the left, and metrics in percent on the right."""
    loss_keys = [key for key in curves if "loss" in key]
    metric_keys = list(filter(_is_metric, curves))
    figure = Figure(figsize=(9, 3.2))
    figure.subplots_adjust(0.07, 0.15, 0.98, 0.96, wspace=0.2)
    kinds = (("loss", loss_keys, 1), ("metric (%)", metric_keys, 100))
    for axes, (label, keys, scale) in zip(figure.subplots(1, 2), kinds, strict=True):
        for key in keys:
            _plot_curve(axes, curves[key], scale, label=key)
        _format_axes(axes, label)
        if keys:
            axes.legend(frameon=False)
    return figure


def draw_curve_comparison(curves_by_label: dict[str, list[Curves]], metric_key: str) -> Figure:
    """The training loss and `metric_key`, or else the first metric, with one colour a label."""
    keys = [key for group in curves_by_label.values() for curves in group for key in curves]
    if metric_key not in keys:
        metric_key = next(filter(_is_metric, keys), "")
    legend_line_count = sum(label.count("\n") + 1 for label in curves_by_label) / 2
    figure = Figure(figsize=(9, 3.2 + 0.2 * legend_line_count), layout="constrained")
    colors = {label: f"C{index}" for index, label in enumerate(curves_by_label)}
    panels = (("train/loss", "train/loss", 1), (metric_key, f"{metric_key} (%)", 100))
    for axes, (key, axis_label, scale) in zip(figure.subplots(1, 2), panels, strict=True):
        for label, group in curves_by_label.items():
            for curves in group:
                if key in curves:
                    _plot_curve(
                        axes, curves[key], scale, color=colors[label], linewidth=1, markersize=3
                    )
        _format_axes(axes, axis_label)
    handles = [Line2D([], [], color=color) for color in colors.values()]
    figure.legend(handles, colors, loc="outside lower center", ncols=2, frameon=False)
    return figure


def draw_confusion_matrix(confusion: Confusion) -> Figure:
    """Each row in percent of its target class. Small matrices also print the values."""
    counts = np.array(confusion.matrix, dtype=float)
    percentages = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    class_count = len(counts)
    side, margin = float(np.clip(0.36 * class_count, 3, 6.5)), 1.6
    width, height = side + margin + 1, side + margin + 0.1
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((margin / width, margin / height, side / width, side / height))
    # A square root keeps rare confusions visible beside a strong diagonal.
    image = axes.imshow(
        percentages, cmap="Blues", norm=PowerNorm(0.5, 0, 100), interpolation="nearest"
    )
    figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.03, 1)), label="% of the true class")
    axes.set(xticks=[], yticks=[])
    # Plain text draws much faster than tick labels.
    gap = 0.01 * class_count
    for i in range(0, class_count, -(-class_count // 50)):
        name = confusion.class_names[i]
        name = name if len(name) <= 20 else name[:19] + "…"
        axes.text(-0.5 - gap, i, name, size=8, ha="right", va="center")
        axes.text(i, class_count - 0.5 + gap, name, size=8, ha="center", va="top", rotation=90)
    figure.text(0.01, (margin + side / 2) / height, "truth", rotation=90, va="center")
    figure.text((margin + side / 2) / width, 0.01, "prediction", ha="center")
    if class_count <= 16:
        for row, column in np.argwhere(percentages >= 0.5):
            percentage = percentages[row, column]
            color = "white" if percentage > 35 else "black"
            axes.text(
                column, row, f"{percentage:.0f}", ha="center", va="center", size=8, color=color
            )
    return figure
