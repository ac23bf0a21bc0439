"""Samples as plotly traces, for the page's 3D view."""

import html
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.colors import to_hex

from octant_cnn.reporting.appearance import (
    NEUTRAL_COLOR,
    PREDICTED_COLOR,
    TARGET_COLOR,
    build_box_outlines,
    crop_to_boxes,
    get_class_colors,
    remove_ceiling,
)
from octant_cnn.reporting.samples import Sample, SampleSet
from octant_cnn.reporting.series import group_by

MAX_SAMPLES_PER_KIND = 2
MAX_POINTS = 12_000
QUANTIZATION_LEVELS = 4000  # integers are short in JSON, and this exceeds a screen's resolution

Trace = dict[str, Any]


def build_views(sample_set: SampleSet) -> Iterator[dict[str, Any]]:
    """Titled lists of traces. The views of one sample share a `cloud`, and so their camera."""
    for samples in group_by(sample_set.samples, lambda sample: sample.kind).values():
        for full_sample in samples[:MAX_SAMPLES_PER_KIND]:
            sample = crop_to_boxes(
                remove_ceiling(full_sample, sample_set.class_names)
            ).subsample_points(MAX_POINTS)
            label_arrays = sample.get_label_arrays()
            for name, labels in label_arrays.items():
                traces = _build_class_traces(sample, labels, sample_set.class_names)
                yield {"title": f"{sample.title}: {name}", "cloud": sample.title, "traces": traces}
            if not label_arrays:
                yield {
                    "title": sample.title,
                    "cloud": sample.title,
                    "traces": _build_annotated_traces(sample),
                }


def _build_trace(sample: Sample, points: np.ndarray, name: str, **style: Any) -> Trace:
    quantized = np.rint(points * (QUANTIZATION_LEVELS / max(float(sample.xyz.max()), 1e-9)))
    x, y, z = ([int(v) if np.isfinite(v) else None for v in axis.tolist()] for axis in quantized.T)
    name = html.escape(name, quote=False)  # plotly reads tags in a name
    return {"type": "scatter3d", "x": x, "y": y, "z": z, "name": name, "hoverinfo": "name", **style}


def _build_point_trace(
    sample: Sample, points: np.ndarray, name: str, color: str, size: float = 0
) -> Trace:
    marker = {"color": color, "size": size or (2.5 if len(sample.xyz) < 5000 else 1.6)}
    return _build_trace(sample, points, name, mode="markers", marker=marker)


def _build_class_traces(sample: Sample, labels: np.ndarray, class_names: list[str]) -> list[Trace]:
    return [
        _build_point_trace(sample, sample.xyz[labels == label], name, to_hex(tuple(color)))
        for label, (name, color) in get_class_colors(sample, class_names).items()
        if label in labels
    ]


def _build_annotated_traces(sample: Sample) -> list[Trace]:
    """The unlabelled cloud, with any boxes and neighbours."""
    color = "#2f6690" if sample.kind == "mistake" else NEUTRAL_COLOR
    traces = [_build_point_trace(sample, sample.xyz, "points", color)]
    for name, corners, color in (
        ("truth", sample.true_boxes, TARGET_COLOR),
        ("prediction", sample.predicted_boxes, PREDICTED_COLOR),
    ):
        if corners is not None:
            line = {"color": color, "width": 4}
            traces.append(
                _build_trace(sample, build_box_outlines(corners), name, mode="lines", line=line)
            )
    for name, index, color, size in (
        ("centre", sample.center, PREDICTED_COLOR, 6),
        ("nearest in each octant", sample.octant_neighbors, "#1f77b4", 5),
        ("8 nearest neighbours", sample.nearest_neighbors, "#ff7f0e", 4),
    ):
        if index is not None:
            traces.append(
                _build_point_trace(sample, sample.xyz[np.atleast_1d(index)], name, color, size)
            )
    return traces
