"""The coordinate frame: conversion from a file's axes and unit to metres with z up."""

import math
import re
from typing import Literal, NamedTuple

import numpy as np

from octant_cnn.errors import InputError

FOOT, US_FOOT = 0.3048, 1200 / 3937
UNITS = {
    "m": 1.0,
    "cm": 0.01,
    "mm": 0.001,
    "km": 1000.0,
    "in": 0.0254,
    "ft": FOOT,
    "us-ft": US_FOOT,
}

_UNIT_SPELLINGS = {
    "m": r"m|met(er|re)s?",
    "cm": r"cm|centimet(er|re)s?",
    "mm": r"mm|millimet(er|re)s?",
    "km": r"km|kilomet(er|re)s?",
    "in": r"in|inch(es)?",
    "ft": r"(int(l|ernational)?)?(ft|feet|foot)",
    "us-ft": r"(us|survey|ussurvey)(ft|feet|foot)|ftus|sft",
}

DEGREES = "deg"


class Units(NamedTuple):
    """The size of a stored unit, in metres. None if it is not stated."""

    horizontal: float | None = None  # in degrees for geographic coordinates
    vertical: float | None = None
    kind: Literal["cartesian", "geographic", "geocentric"] = "cartesian"

    @property
    def factors(self) -> tuple[float, float]:
        """Horizontal and vertical scale. One that is not stated equals the other one, or 1."""
        horizontal = self.horizontal or self.vertical or 1.0
        return horizontal, self.vertical or (1.0 if self.kind == "geographic" else horizontal)


AxisMapping = tuple[tuple[int, int], ...]

# For each up axis: the stored axis and the sign that give x, y and z. All are proper rotations.
_AXIS_MAPPINGS: dict[str, AxisMapping] = {
    "z": ((0, 1), (1, 1), (2, 1)),
    "y": ((0, 1), (2, -1), (1, 1)),
    "x": ((2, -1), (1, 1), (0, 1)),
    "-z": ((0, 1), (1, -1), (2, -1)),
    "-y": ((0, 1), (2, 1), (1, -1)),
    "-x": ((2, 1), (1, 1), (0, -1)),
}


def get_axis_mapping(up: str | None) -> AxisMapping:
    """The signed axis permutation that rotates the axis `up`, by default z, to +z."""
    try:
        return _AXIS_MAPPINGS[(up or "z").lower()]
    except KeyError:
        raise InputError(f"up={up}: expected one of {', '.join(_AXIS_MAPPINGS)}") from None


def parse_unit(unit: str | float | None) -> Units:
    """The units for a name, or for a number of metres."""
    if unit is None:
        return Units()
    if str(unit).lower() == DEGREES:
        return Units(1.0, None, "geographic")
    try:
        metres = UNITS.get(str(unit).lower()) or float(unit)
    except ValueError:
        metres = math.nan
    if not 0 < metres < math.inf:
        raise InputError(
            f"unit={unit}: expected {', '.join(UNITS)}, {DEGREES}, or a length in metres"
        )
    return Units(metres, metres)


def parse_column_unit(name: str) -> float | None:
    """Metres in the length unit that ends a column's name, as in `X (ft)` or `z [mm]`."""
    if bracketed := re.search(r"[(\[](.*)[)\]]\s*$", name):
        text = re.sub(r"[\W_]", "", bracketed[1]).lower()
        for unit, pattern in _UNIT_SPELLINGS.items():
            if re.fullmatch(pattern, text):
                return UNITS[unit]
    return None


def are_valid_degrees(xyz: np.ndarray) -> bool:
    """Whether the median of the finite (N, 3) points is a longitude and a latitude."""
    longitude, latitude = np.median(xyz[:, :2], axis=0)
    return bool(abs(longitude) <= 360 and abs(latitude) <= 90)


def are_geocentric(xyz: np.ndarray) -> bool:
    """Whether the median of the finite (N, 3) points, in metres, is near the Earth's surface."""
    return bool(6.3e6 < np.linalg.norm(np.median(xyz, axis=0)) < 6.4e6)


def resemble_degrees(xyz: np.ndarray) -> bool:
    """Whether finite (N, 3) points have the proportions of degrees with heights in metres."""
    low, high = np.quantile(xyz, [0.02, 0.98], axis=0)
    width, height = (high - low)[:2].max(), high[2] - low[2]
    # A thin upright object is modelled around the origin.
    is_off_origin = np.abs(low[:2]).max() > 20 * width
    return bool(0 < 50 * width < height and is_off_origin and are_valid_degrees(xyz))


def project_locally(xyz: np.ndarray, finite: np.ndarray, kind: str) -> None:
    """Convert geographic or geocentric `xyz` in place to metres east, north and up."""
    import pyproj

    if kind == "geocentric":
        xyz.T[:] = pyproj.Transformer.from_crs(4978, 4979, always_xy=True).transform(*xyz.T)
    # An actual value, since a mean of two could lie opposite the antimeridian.
    longitude, latitude = np.quantile(xyz[finite, :2], 0.5, axis=0, method="lower")
    projection = pyproj.Proj(proj="tmerc", lon_0=longitude, lat_0=latitude, ellps="WGS84")
    xyz[:, 0], xyz[:, 1] = projection(xyz[:, 0], xyz[:, 1])
