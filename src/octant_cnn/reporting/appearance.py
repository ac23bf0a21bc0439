"""Colours, box outlines and cropping, shared by the figures and the 3D view."""

import numpy as np
from matplotlib import colormaps

from octant_cnn.reporting.samples import Sample

TARGET_COLOR, PREDICTED_COLOR, NEUTRAL_COLOR = "#00b050", "#e8281e", "#b4b8be"

_SATURATED_FIRST = [*range(0, 14, 2), 16, 18, *range(1, 14, 2), 17, 19]  # tab20 without its greys
_PALETTE = np.concatenate(
    [
        colormaps["tab20"](_SATURATED_FIRST),
        colormaps["tab20b"](np.arange(20).reshape(5, 4).T.ravel()),
    ]
)[:, :3]
_UNLABELLED = (0.8, 0.8, 0.8)
_BOX_PATH = [0, 1, 2, 3, 0, 4, 5, 1, 5, 6, 2, 6, 7, 3, 7, 4]  # one polyline over all twelve edges


def get_label_colors(sample: Sample, labels: np.ndarray) -> np.ndarray:
    """(N,) class indices -> (N, 3) RGB from 0 to 1. Neighbouring indices look different."""
    index = labels.astype(int)
    if sample.kind == "parts":
        # Each shape restarts the palette, since 50 parts cannot all look different.
        parts = np.concatenate(list(sample.get_label_arrays().values()))
        index -= int(parts[parts >= 0].min(initial=parts.max()))
    return np.where(labels[:, None] < 0, _UNLABELLED, _PALETTE[index % len(_PALETTE)])


def get_class_colors(sample: Sample, class_names: list[str]) -> dict[int, tuple[str, np.ndarray]]:
    """The name and the colour of each label in the sample's truth or prediction."""
    labels = np.unique(np.concatenate(list(sample.get_label_arrays().values())))
    return {
        label: (class_names[label] if label >= 0 else "unlabelled", color)
        for label, color in zip(labels.tolist(), get_label_colors(sample, labels), strict=True)
    }


def build_box_outlines(corners: np.ndarray) -> np.ndarray:
    """(K, 8, D) corners -> (M, D) points of one line, with NaN between the boxes."""
    gaps = np.full_like(corners[:, :1], np.nan, dtype=np.float32)
    return np.concatenate([corners[:, _BOX_PATH], gaps], axis=1).reshape(-1, corners.shape[2])


def get_finite_boxes(sample: Sample) -> np.ndarray | None:
    """The (K, 8, 3) corners of the sample's boxes, without non-finite ones. None if K = 0."""
    box_sets = [boxes for boxes in (sample.true_boxes, sample.predicted_boxes) if boxes is not None]
    finite = [box for boxes in box_sets for box in boxes if np.isfinite(box).all()]
    return np.stack(finite) if finite else None


def crop_to_boxes(sample: Sample) -> Sample:
    """Crop a scan to the surroundings of its boxes. A sample without boxes is unchanged."""
    if (corners := get_finite_boxes(sample)) is None:
        return sample
    margin = 3 * np.ptp(corners, axis=1).max()
    low, high = corners.min(axis=(0, 1)) - margin, corners.max(axis=(0, 1)) + margin
    keep = ((low <= sample.xyz) & (sample.xyz <= high)).all(axis=1)
    return sample.select(keep) if keep.any() else sample


def remove_ceiling(sample: Sample, class_names: list[str]) -> Sample:
    """Remove a room's ceiling, with its lamps and beams. Other kinds of sample are unchanged."""
    ceilings = [i for i, name in enumerate(class_names) if name.casefold() == "ceiling"]
    if sample.kind != "room" or sample.truth is None:
        return sample
    height = sample.xyz[:, 2] - sample.xyz[:, 2].min()
    on_ceiling = np.isin(sample.truth, ceilings)
    if not on_ceiling.any():
        return sample
    keep = ~on_ceiling & (height < 0.85 * np.median(height[on_ceiling]))
    return sample.select(keep) if keep.any() else sample
