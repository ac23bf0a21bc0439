"""Which LAS files abut, by the bounds and the coordinate systems in their headers."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.formats import LAS_SUFFIXES, get_format_module
from octant_cnn.io.clouds.reading import translate_cloud_errors

# Of the smaller tile. Buffered tiles overlap by less, and two surveys of one place by more.
_MAX_OVERLAP_FRACTION = 0.5


class Footprint(NamedTuple):
    crs: Any  # a projected `pyproj.CRS`
    unit: float  # metres in a stored unit
    low: np.ndarray  # (2,) stored coordinates
    high: np.ndarray


def read_footprints(paths: Iterable[Path]) -> dict[Path, Footprint]:
    """Those of the readable LAS files that declare a projected coordinate system."""
    footprints = {}
    for path in paths:
        if path.suffix.lower() in LAS_SUFFIXES:
            try:
                with translate_cloud_errors(path):
                    header = get_format_module(path).read_header(path)
                    crs = header.parse_crs()
            except InputError:  # a corrupt file is reported when it is labelled
                continue
            if crs is not None and crs.is_projected:
                unit = crs.axis_info[0].unit_conversion_factor
                footprints[path] = Footprint(crs, unit, header.mins[:2], header.maxs[:2])
    return footprints


def find_abutting_tiles(
    footprints: dict[Path, Footprint], max_gap: float
) -> dict[Path, list[Path]]:
    """For each tile, the others of its coordinate system within `max_gap` metres of its bounds."""
    paths, neighbors = list(footprints), {}
    lows = np.array([footprint.low for footprint in footprints.values()]).reshape(-1, 2)
    highs = np.array([footprint.high for footprint in footprints.values()]).reshape(-1, 2)
    areas = (highs - lows).prod(axis=1)
    for path, area, (crs, unit, low, high) in zip(paths, areas, footprints.values(), strict=True):
        overlaps = np.minimum(high, highs) - np.maximum(low, lows)
        is_distinct = overlaps.clip(min=0).prod(axis=1) < _MAX_OVERLAP_FRACTION * np.minimum(
            area, areas
        )
        candidates = np.flatnonzero((overlaps.min(axis=1) * unit >= -max_gap) & is_distinct)
        neighbors[path] = [paths[i] for i in candidates if footprints[paths[i]].crs.equals(crs)]
    return neighbors
