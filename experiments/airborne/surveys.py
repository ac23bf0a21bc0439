"""The real training tiles of the airborne model, with consistent codes and in full leaf."""

from pathlib import Path

import laspy
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from experiments.airborne.scenes import BUILDING, OTHER
from experiments.airborne.terrain import CELL_SIZE, look_up, sample_field

DIMENSIONS = ("x", "y", "z", "classification", "return_number", "number_of_returns")
MEDIUM_VEGETATION, HIGH_VEGETATION = 4, 5
SYNTHETIC_POINT, BUILDING_OR_OTHER, VEGETATION_OR_OTHER = 66, 67, 101
# Code 1 includes the trees in these.
WITHOUT_VEGETATION_CLASS = ("fr_myria3d", "nl_ahn3_delft", "nl_ahn_other")
# Files that are nearly all ground or water are thinned to this many points.
MOSTLY_FLAT_FRACTION, MOSTLY_FLAT_POINT_COUNT = 0.85, 130_000

Fields = dict[str, np.ndarray]


def select_points(fields: Fields, keep: np.ndarray) -> Fields:
    return {name: values[keep] for name, values in fields.items()}


def read_tile(path: Path, rng: np.random.Generator) -> Fields:
    las = laspy.read(path)
    fields = {name: np.array(las[name]) for name in DIMENSIONS}
    codes = fields["classification"]
    if path.parent.name in WITHOUT_VEGETATION_CLASS:
        codes[codes == OTHER] = VEGETATION_OR_OTHER
    else:
        _widen_unclassified_codes(np.column_stack([fields[axis] for axis in "xyz"]), codes)
    keep = codes != SYNTHETIC_POINT
    if np.isin(codes, (2, 9)).mean() > MOSTLY_FLAT_FRACTION:
        keep &= rng.random(len(codes)) < MOSTLY_FLAT_POINT_COUNT / len(codes)
    return select_points(fields, keep)


def _widen_unclassified_codes(xyz: np.ndarray, codes: np.ndarray) -> None:
    """Lidar HD also gives code 1 to doubtful parts of hedges and roofs, so those may be either."""
    unclassified = np.flatnonzero(codes == OTHER)
    neighbor_codes = codes[KDTree(xyz).query(xyz[unclassified], 16)[1]]
    vegetation_counts = np.isin(neighbor_codes, (MEDIUM_VEGETATION, HIGH_VEGETATION)).sum(axis=1)
    building_counts = (neighbor_codes == BUILDING).sum(axis=1)
    codes[unclassified[building_counts > 0]] = BUILDING_OR_OTHER
    codes[unclassified[vegetation_counts > building_counts]] = VEGETATION_OR_OTHER


def close_canopy(fields: Fields, rng: np.random.Generator) -> Fields:
    """A copy of a dense tile in which most crowns and hedges stop every pulse at their surface."""
    xy = np.column_stack([fields[axis] - fields[axis].min() for axis in "xy"])
    cells, z, codes = np.rint(xy / CELL_SIZE).astype(int).T, fields["z"], fields["classification"]
    tops = np.full(cells.max(axis=1) + 1, z.min())
    np.maximum.at(tops, tuple(cells), z)
    is_plant_top = (z == tops[*cells]) & np.isin(codes, (MEDIUM_VEGETATION, HIGH_VEGETATION))
    canopy_codes = np.zeros(tops.shape, codes.dtype)
    canopy_codes[*cells[:, is_plant_top]] = codes[is_plant_top]
    canopy_codes = ndimage.median_filter(canopy_codes, 3)[*cells]
    surface = look_up(ndimage.gaussian_filter(ndimage.grey_closing(tops, 3), 0.7), xy)
    is_opaque = (canopy_codes > 0) & (look_up(sample_field(xy.max(), 25, rng), xy) > -0.8)
    depths = 0.1 * np.exp(look_up(sample_field(xy.max(), 15, rng), xy) / 2)
    closed = fields | {
        "z": np.where(is_opaque, surface - rng.exponential(depths), z),
        "classification": np.where(is_opaque, canopy_codes, codes),
        "number_of_returns": np.where(is_opaque, 1, fields["number_of_returns"]),
    }
    return select_points(closed, ~is_opaque | (fields["return_number"] == 1))
