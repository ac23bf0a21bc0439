"""Checks of a scan's scale, and of its channels' scales, against those of the training data."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.clouds import Cloud
from octant_cnn.metadata import PartitionConfig
from octant_cnn.preprocessing.spacing import estimate_point_spacing

log = logging.getLogger(__name__)

_MIN_POINTS, _SAMPLE_ROWS = 32, 10_000
_MAX_TILE_SPACINGS = 25  # times the model's; centimetres read as metres give about 50
_MAX_COLUMN_SPACING = 4  # in block sizes
# Times the model's density: for a scan within a quarter of a block, and for any scan.
_MAX_SMALL_SCAN_DENSITY, _MAX_DENSITY = 1e3, 1e5
_MAX_STANDARD_DEVIATIONS = 4


def check_scale(path: Path, xyz: np.ndarray, partition: PartitionConfig, *, is_mesh: bool) -> None:
    """Raise an error that names `unit=` if the finite (N, 3) points are far too sparse or dense."""
    if len(xyz) < _MIN_POINTS:
        return
    # Quantiles, so that stray points do not count.
    low, high = np.quantile(xyz[:: len(xyz) // _SAMPLE_ROWS + 1], [0.02, 0.98], axis=0)
    width = float((high - low).max())
    model_spacing = partition.size / partition.usual_points**0.5
    mean_spacing = width / len(xyz) ** 0.5
    is_tiled = partition.kind != "columns"
    limit = _MAX_TILE_SPACINGS * model_spacing if is_tiled else _MAX_COLUMN_SPACING * partition.size
    max_density = _MAX_SMALL_SCAN_DENSITY if width < partition.size / 4 else _MAX_DENSITY
    # The sample count of a mesh is arbitrary, so only its width counts.
    density_spacing = width / partition.usual_points**0.5 if is_mesh else mean_spacing
    if 0 < density_spacing * max_density**0.5 < model_spacing:
        spacing = mean_spacing
    elif 4 * mean_spacing <= limit or (spacing := estimate_point_spacing(xyz)) <= limit:
        return
    x, y = (np.ptp(column) for column in xyz.T[:2])
    raise InputError(
        f"{path}: spans {x:.3g} by {y:.3g} m, and its points are about {spacing:.2g} m apart, "
        f"where the model expects {model_spacing:.2g} m; if the file is not in metres, set "
        "unit=, such as unit=km or unit=mm"
    )


def check_channels(cloud: Cloud, names: Sequence[str], partition: PartitionConfig | None) -> None:
    """Raise if `cloud` lacks one of these channels, and warn of one that is far from its scale."""
    try:
        samples = [cloud.channel(name)[:: 1 + len(cloud) // _SAMPLE_ROWS].copy() for name in names]
    except InputError as error:
        raise InputError(f"{error}; the model needs {', '.join(names)}") from error
    scales = partition.channel_scales if partition else []
    for name, values, (center, deviation) in zip(names, samples, scales, strict=False):
        values = values[np.isfinite(values)]
        if len(values) and abs(np.median(values) - center) > _MAX_STANDARD_DEVIATIONS * deviation:
            log.warning(
                "%s: '%s' is about %g, but was about %g in training; the labels may be poor",
                *(cloud.path, name, np.median(values), center),
            )
