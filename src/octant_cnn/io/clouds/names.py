"""The canonical names of channels, whatever a file calls them."""

import re
from collections.abc import Container, Iterable

AXES = ("x", "y", "z")
COLORS = ("red", "green", "blue")
NORMALS = ("normal_x", "normal_y", "normal_z")

_ALIASES = {
    "x": "easting east",
    "y": "northing north",
    "red": "r diffuse_red rf",
    "green": "g diffuse_green gf",
    "blue": "b diffuse_blue bf",
    "normal_x": "nx normalx",
    "normal_y": "ny normaly",
    "normal_z": "nz normalz",
    "intensity": "i",
    "return_number": "returnnumber",
    "number_of_returns": "numberofreturns",
    "gps_time": "gpstime",
    "label": "labels",
}
_CANONICAL = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
# Taken as z only if there is no z column, since a file often has both.
_HEIGHTS = ("elevation", "elev", "height", "altitude")


def canonicalize_name(name: str) -> str:
    """Lower case with underscores, without a unit in brackets or CloudCompare's `scalar_`."""
    words = re.findall(r"[^\W_]+", re.sub(r"\s*[(\[].*[)\]]\s*$", "", name).lower())
    normalized = "_".join(words).removeprefix("scalar_")
    return _CANONICAL.get(normalized, normalized)


def canonicalize_names(names: Iterable[str]) -> list[str]:
    """A unique canonical name for each of `names`. Later duplicates get a numeric suffix."""
    unique_names: list[str] = []
    for number, name in enumerate(names, start=1):
        unique_names.append(
            make_unique_name(canonicalize_name(name) or f"column_{number}", unique_names)
        )
    heights = [name for name in _HEIGHTS if name in unique_names]
    if heights and "z" not in unique_names:
        unique_names[unique_names.index(heights[0])] = "z"
    return unique_names


def make_unique_name(name: str, existing_names: Container[str]) -> str:
    """`name`, or else the first of `name_2`, `name_3` ... that is not in `existing_names`."""
    candidate, number = name, 1
    while candidate in existing_names:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
