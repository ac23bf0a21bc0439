"""The figure that `octant-inspect` draws of a cloud."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps

from octant_cnn.io.atomic import write_atomically
from octant_cnn.io.clouds import Cloud
from octant_cnn.io.clouds.names import COLORS
from octant_cnn.reporting.appearance import get_label_colors
from octant_cnn.reporting.panels import (
    build_view_matrix,
    compute_height_colors,
    create_panel_grid,
    scatter_points,
    set_title,
    use_figure_style,
)
from octant_cnn.reporting.samples import Sample
from octant_cnn.reporting.scan_summary import (
    MAX_LISTED_CLASS_COUNT,
    ScanSummary,
    compute_inlier_bounds,
)

_MAX_POINT_COUNT = 50_000
_VIEWS = {
    "from above, y up": build_view_matrix(-90, 90),
    "at an angle, z up": build_view_matrix(-60, 25),
}


def draw_scan(cloud: Cloud, summary: ScanSummary, target: Path) -> None:
    """Write a PNG of two views, each coloured by height, by colour or intensity, and by class."""
    indices = np.flatnonzero(cloud.measured)
    indices = np.random.default_rng(0).choice(
        indices, min(len(indices), _MAX_POINT_COUNT), replace=False
    )
    low, high = compute_inlier_bounds(cloud.xyz[indices])
    indices = indices[((cloud.xyz[indices] >= low) & (cloud.xyz[indices] <= high)).all(axis=1)]
    xyz = cloud.xyz[indices] - cloud.xyz[indices].min(axis=0)
    colorings = {"height": compute_height_colors(xyz)} | _compute_channel_colors(cloud, indices)
    legend = {}
    if summary.labels is not None:
        codes = np.array(list(summary.class_names))
        color_indices = np.where(codes < 0, -1, np.cumsum(codes >= 0) - 1)
        palette = get_label_colors(Sample(kind="scan", title="", xyz=xyz), color_indices)
        colorings["classes"] = palette[np.searchsorted(codes, summary.labels[indices])]
        if len(codes) <= MAX_LISTED_CLASS_COUNT:
            legend = dict(zip(summary.class_names.values(), palette, strict=True))
    with use_figure_style():
        figure, axes = create_panel_grid(len(_VIEWS), len(colorings), (4.6, 3.4), legend)
        for row, (view, projection) in zip(axes, _VIEWS.items(), strict=True):
            for panel, (name, colors) in zip(row, colorings.items(), strict=True):
                scatter_points(panel, xyz @ projection, colors)
                set_title(panel, f"{cloud.path.name}: {name}, {view}")
        with write_atomically(target) as temporary_path:
            figure.savefig(temporary_path, format="png", dpi=100)


def _compute_channel_colors(cloud: Cloud, indices: np.ndarray) -> dict[str, np.ndarray]:
    if set(COLORS) <= set(cloud.channel_names):
        colors = np.nan_to_num(cloud.stack_channels(COLORS)[indices] / 255).clip(0, 1)
        if colors.any():
            return {"colour": colors}
    if "intensity" in cloud.channel_names:
        values = np.nan_to_num(cloud.channel("intensity")[indices].astype(float))
        low, high = np.quantile(values, [0.02, 0.98])
        if high > low:
            shades = 0.85 * ((values - low) / (high - low)).clip(0, 1)
            return {"intensity": colormaps["gray"](shades)[:, :3]}
    return {}
