"""Panels that show point clouds, and the style of all figures.

Points are projected here and drawn on flat axes: mplot3d is several times slower, and it cannot
fill a panel with a long room.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import fill
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

# The user's own style might call LaTeX, and a name between dollar signs is not a formula.
_STYLE = {"text.parse_math": False, "font.size": 9, "axes.titlesize": 9}
TITLE_INCHES, LEGEND_ROW_INCHES, LEGEND_COLUMN_COUNT = 0.5, 0.22, 6


@contextmanager
def use_figure_style() -> Iterator[None]:
    """Apply the package's matplotlib style in place of the user's."""
    with matplotlib.style.context(_STYLE, after_reset=True), warnings.catch_warnings():
        # A name in a script that the font lacks shows as boxes; a warning for each adds nothing.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def build_view_matrix(azimuth: float, elevation: float) -> np.ndarray:
    """A (3, 3) matrix from xyz to (right, up, towards the viewer); angles in degrees."""
    a, e = np.radians([azimuth, elevation])
    towards = np.array([np.cos(e) * np.cos(a), np.cos(e) * np.sin(a), np.sin(e)])
    right = np.array([-np.sin(a), np.cos(a), 0])
    return np.stack([right, np.cross(towards, right), towards], axis=1)


def create_panel_grid(
    row_count: int,
    column_count: int,
    panel_inches: tuple[float, float],
    legend: dict[str, Any] | None = None,
) -> tuple[Figure, np.ndarray]:
    """A figure with a (row_count, column_count) array of empty axes, above a legend of colours."""
    legend = legend or {}
    footer_inches = 0.1 + LEGEND_ROW_INCHES * -(-len(legend) // LEGEND_COLUMN_COUNT)
    width, height = (
        column_count * panel_inches[0],
        row_count * (panel_inches[1] + TITLE_INCHES) + footer_inches,
    )
    figure = Figure(figsize=(width, height))
    figure.subplots_adjust(
        0.01,
        footer_inches / height,
        0.99,
        1 - TITLE_INCHES / height,
        0.04,
        TITLE_INCHES / panel_inches[1],
    )
    axes = figure.subplots(
        row_count, column_count, squeeze=False, subplot_kw={"xticks": [], "yticks": []}
    )
    for panel in axes.flat:
        panel.set_axis_off()
    if legend:
        handles = [Patch(color=color) for color in legend.values()]
        figure.legend(
            handles, list(legend), loc="lower center", ncols=LEGEND_COLUMN_COUNT, frameon=False
        )
    return figure, axes


def set_title(panel: Axes, text: str) -> None:
    line_width = int(13 * panel.bbox.width / panel.figure.dpi)
    # With y given, matplotlib skips a slow search for a free position.
    panel.set_title(fill(text, line_width, max_lines=2), y=1)


def scatter_points(
    panel: Axes, projected: np.ndarray, colors: np.ndarray, size: float | None = None
) -> None:
    """Draw (N, 3) projected points from back to front, the far ones a little darker."""
    order = np.argsort(projected[:, 2])
    brightness = np.linspace(0.72, 1, len(order))[:, None]
    size = size or float(
        np.clip(0.45 * panel.bbox.width * panel.bbox.height / len(projected), 2, 9)
    )
    panel.scatter(
        projected[order, 0], projected[order, 1], c=colors[order] * brightness, s=size, linewidths=0
    )
    panel.set_aspect("equal", adjustable="datalim")
    panel.margins(0.03)


def compute_height_colors(xyz: np.ndarray) -> np.ndarray:
    """(N, 3) coordinates -> (N, 3) RGB from 0 to 1, by z."""
    height = xyz[:, 2] - xyz[:, 2].min()
    return colormaps["viridis"](0.15 + 0.7 * height / max(height.max(), 1e-9))[:, :3]


def zoom_to_region(panel: Axes, low: np.ndarray, high: np.ndarray) -> None:
    """Fill the panel with the region between two projected corners, at equal scales."""
    pixels = np.array(panel.bbox.size)
    half = pixels * max(*((high - low)[:2] / pixels), 1e-9) / 2
    middle = (low + high)[:2] / 2
    x_limits, y_limits = zip(middle - half, middle + half, strict=True)
    panel.set(aspect="auto", xlim=x_limits, ylim=y_limits)
