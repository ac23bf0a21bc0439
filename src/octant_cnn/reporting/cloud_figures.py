"""A figure for each kind of sample."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from octant_cnn.reporting.appearance import (
    NEUTRAL_COLOR,
    PREDICTED_COLOR,
    TARGET_COLOR,
    build_box_outlines,
    get_class_colors,
    get_finite_boxes,
    get_label_colors,
    remove_ceiling,
)
from octant_cnn.reporting.panels import (
    build_view_matrix,
    compute_height_colors,
    create_panel_grid,
    scatter_points,
    set_title,
    zoom_to_region,
)
from octant_cnn.reporting.samples import Kind, Sample

_SHAPE_VIEW, _ROOM_VIEW = build_view_matrix(-55, 25), build_view_matrix(-70, 62)


def _draw_mistakes(samples: list[Sample], class_names: list[str]) -> Figure:
    column_count = min(len(samples), 4)
    figure, axes = create_panel_grid(-(-len(samples) // column_count), column_count, (2.4, 2.0))
    for panel, sample in zip(axes.flat, samples, strict=False):
        scatter_points(panel, sample.xyz @ _SHAPE_VIEW, compute_height_colors(sample.xyz))
        set_title(panel, sample.title)
    return figure


def _draw_parts(samples: list[Sample], class_names: list[str]) -> Figure:
    figure, axes = create_panel_grid(2, len(samples), (2.2, 1.9))
    for column, sample in zip(axes.T, samples, strict=True):
        for panel, (name, labels) in zip(column, sample.get_label_arrays().items(), strict=True):
            scatter_points(panel, sample.xyz @ _SHAPE_VIEW, get_label_colors(sample, labels))
            set_title(panel, f"{sample.title}: {name}")
    return figure


def _draw_rooms(samples: list[Sample], class_names: list[str]) -> Figure:
    samples = [remove_ceiling(sample, class_names) for sample in samples]
    legend_entries = {
        k: v for sample in samples for k, v in get_class_colors(sample, class_names).items()
    }
    with_colors = any(sample.colors is not None for sample in samples)
    legend = dict(legend_entries[label] for label in sorted(legend_entries))
    figure, axes = create_panel_grid(len(samples), 2 + with_colors, (3.8, 2.9), legend)
    for row, sample in zip(axes, samples, strict=True):
        views = {} if sample.colors is None else {"input": sample.colors / 255}
        views |= {
            name: get_label_colors(sample, labels)
            for name, labels in sample.get_label_arrays().items()
        }
        for panel, (name, colors) in zip(row[-len(views) :], views.items(), strict=True):
            scatter_points(panel, sample.xyz @ _ROOM_VIEW, colors)
            set_title(panel, f"{sample.title}: {name}")
    return figure


def _draw_scans(samples: list[Sample], class_names: list[str]) -> Figure:
    with_images = any(sample.image is not None for sample in samples)
    legend = {"truth": TARGET_COLOR, "prediction": PREDICTED_COLOR}
    figure, axes = create_panel_grid(len(samples), 1 + with_images, (6.4, 2.6), legend)
    for row, sample in zip(axes, samples, strict=True):
        _draw_scan(row[-1], sample)
        if sample.image is not None:
            row[0].imshow(sample.image, interpolation="bilinear")
            row[0].set_autoscale_on(False)
            _draw_boxes(row[0], sample.true_image_boxes, sample.predicted_image_boxes)
            set_title(row[0], f"{sample.title}: image")
    return figure


def _draw_scan(panel: Axes, sample: Sample) -> None:
    # Seen from the side, so that the driving direction (x) runs along the wide panel.
    view = build_view_matrix(-80, 40)
    boxes = [None if b is None else b @ view for b in (sample.true_boxes, sample.predicted_boxes)]
    projected = sample.xyz @ view
    if (corners := get_finite_boxes(sample)) is not None:
        corners = corners @ view
        margin = np.ptp(corners, axis=1).max()
        low, high = corners.min(axis=(0, 1)) - margin, corners.max(axis=(0, 1)) + margin
    else:
        low, high = np.percentile(projected, [2, 98], axis=0)
    scatter_points(panel, projected, np.full_like(projected, 0.5), size=1.2)
    _draw_boxes(panel, *boxes)
    zoom_to_region(panel, low, high)
    set_title(panel, f"{sample.title}: scan")


def _draw_boxes(panel: Axes, target: np.ndarray | None, predicted: np.ndarray | None) -> None:
    for corners, color in ((target, TARGET_COLOR), (predicted, PREDICTED_COLOR)):
        if corners is not None:
            panel.plot(*build_box_outlines(corners)[:, :2].T, color=color, linewidth=0.9)


def _draw_neighbors(samples: list[Sample], class_names: list[str]) -> Figure:
    figure, axes = create_panel_grid(len(samples), 3, (3.0, 2.8))
    for (overview, *detail_panels), sample in zip(axes, samples, strict=True):
        projected = sample.xyz @ _SHAPE_VIEW
        center = projected[sample.center]
        neighbors_by_search = {
            "8 nearest neighbours": projected[sample.nearest_neighbors],
            "nearest in each octant": projected[sample.octant_neighbors],
        }
        radius = 1.15 * max(np.abs(c - center)[:, :2].max() for c in neighbors_by_search.values())
        nearby = projected[np.linalg.norm(projected - center, axis=1) <= 1.5 * radius]
        overview.plot(*projected[:, :2].T, ".", color=NEUTRAL_COLOR, markersize=2.5)
        overview.set_aspect("equal", adjustable="datalim")
        set_title(overview, sample.title)
        for panel, (name, neighbors) in zip(
            detail_panels, neighbors_by_search.items(), strict=True
        ):
            panel.plot(*nearby[:, :2].T, ".", color=NEUTRAL_COLOR, markersize=4)
            for axis in _SHAPE_VIEW * radius:
                panel.plot(*np.stack([center - axis, center + axis])[:, :2].T, "k:", linewidth=0.7)
            for point in neighbors:
                panel.plot(*np.stack([center, point])[:, :2].T, "-sC0", mfc="white", markevery=[1])
            zoom_to_region(panel, center - radius, center + radius)
            set_title(panel, name)
        for panel in (overview, *detail_panels):
            panel.plot(*center[:2], "o", color=PREDICTED_COLOR)
    return figure


# For each kind of sample: the figure's name, its maximum sample count and its drawing function.
CLOUD_FIGURES: dict[Kind, tuple[str, int, Callable[[list[Sample], list[str]], Figure]]] = {
    "mistake": ("mistakes", 12, _draw_mistakes),
    "parts": ("parts", 6, _draw_parts),
    "room": ("rooms", 3, _draw_rooms),
    "scan": ("boxes", 4, _draw_scans),
    "neighbors": ("neighbors", 2, _draw_neighbors),
}
