"""The units that a LAS file declares, in its WKT or its GeoTIFF keys."""

import math
import re
from functools import cache

from laspy import LasHeader
from laspy.vlrs.known import GeoDoubleParamsVlr, GeoKeyDirectoryVlr, WktCoordinateSystemVlr

from octant_cnn.io.clouds.frame import FOOT, US_FOOT, Units

_MODEL_KEY, _GEODETIC_KEY, _PROJECTED_KEY, _VERTICAL_KEY = 1024, 2048, 3072, 4096
_LINEAR_UNIT_KEY, _LINEAR_SIZE_KEY, _VERTICAL_UNIT_KEY = 3076, 3077, 4099
_PROJECTED_MODEL, _GEOGRAPHIC_MODEL, _GEOCENTRIC_MODEL = 1, 2, 3
_WKT_UNIT = re.compile(r'\b(?:LENGTH)?UNIT\s*\[\s*"([^"]*)"\s*,\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)')


def read_units(header: LasHeader) -> Units:
    """The WKT takes precedence, and the GeoTIFF keys supply what it omits."""
    records = [*header.vlrs, *(header.evlrs or ())]
    wkt = next((r.string for r in records if isinstance(r, WktCoordinateSystemVlr)), "")
    wkt_units, key_units = _read_wkt_units(wkt), _read_key_units(records)
    units = wkt_units if wkt_units.horizontal else key_units
    return units._replace(vertical=wkt_units.vertical or key_units.vertical)


def _read_wkt_units(wkt: str) -> Units:
    plane, *height = re.split(r"VERT_?CS|VERTCRS", wkt, maxsplit=1)
    if (units := _parse_crs(wkt)) is None:
        # PROJ rejects incomplete WKT, which may still name its units.
        if re.search("GEOGC(R)?S", plane) and not re.search("PROJC(R)?S", plane):
            return Units(1.0, _find_linear_unit("".join(height)), "geographic")
        return Units(_find_linear_unit(plane), _find_linear_unit("".join(height)))
    if "PROJCS" in plane and not _find_linear_unit(plane):  # PROJ would assume metres
        code = re.search(r'AUTHORITY\["EPSG", *"?(\d+)"?\] *\],?$', plane.strip())
        return units._replace(horizontal=_look_up_code(code and int(code[1])).horizontal)
    return units


def _read_key_units(records: list[object]) -> Units:
    directories = [record for record in records if isinstance(record, GeoKeyDirectoryVlr)]
    keys = {key.id: key.value_offset for record in directories for key in record.geo_keys}
    model, units = keys.get(_MODEL_KEY), _look_up_code(keys.get(_PROJECTED_KEY))
    if not units.horizontal and model != _PROJECTED_MODEL and _PROJECTED_KEY not in keys:
        units = _look_up_code(keys.get(_GEODETIC_KEY))
    if not units.horizontal and model in (_GEOGRAPHIC_MODEL, _GEOCENTRIC_MODEL):
        units = Units(1.0, None, "geographic" if model == _GEOGRAPHIC_MODEL else "geocentric")
    # A unit key overrides the unit of its CRS code: NAVD88 in feet is often 5703 with 9003.
    if units.kind == "cartesian":
        horizontal = _look_up_unit(keys.get(_LINEAR_UNIT_KEY))
        doubles = [d.value for r in records if isinstance(r, GeoDoubleParamsVlr) for d in r.doubles]
        if not horizontal and keys.get(_LINEAR_SIZE_KEY, len(doubles)) < len(doubles):
            horizontal = doubles[keys[_LINEAR_SIZE_KEY]]
        units = units._replace(horizontal=horizontal or units.horizontal)
    vertical = _look_up_unit(keys.get(_VERTICAL_UNIT_KEY))
    vertical = vertical or _look_up_code(keys.get(_VERTICAL_KEY)).vertical
    return units._replace(vertical=vertical or units.vertical)


def _look_up_code(code: int | None) -> Units:
    return (_parse_crs(f"EPSG:{code}") if code else None) or Units()


@cache
def _look_up_unit(code: int | None) -> float | None:
    """The length in metres of the EPSG unit with this code."""
    if not code:
        return None
    from pyproj.database import get_units_map

    units = get_units_map(auth_name="EPSG", category="linear").values()
    return next((unit.conv_factor for unit in units if unit.code == str(code)), None)


@cache
def _parse_crs(definition: str) -> Units | None:
    """None if PROJ cannot parse `definition`."""
    if not definition:
        return None
    import pyproj

    try:
        crs = pyproj.CRS(definition)
    except pyproj.exceptions.CRSError:
        return None
    factors = {
        axis.direction in ("up", "down"): _correct_foot(axis.unit_name, axis.unit_conversion_factor)
        for axis in crs.axis_info
    }
    horizontal, vertical = factors.get(False), factors.get(True)
    if crs.is_geographic and horizontal:
        return Units(round(math.degrees(horizontal), 9), vertical, "geographic")
    return Units(horizontal, vertical, "geocentric" if crs.is_geocentric else "cartesian")


def _find_linear_unit(wkt: str) -> float | None:
    """The unit of the axes follows those of the datum and of the projection's parameters."""
    units = _WKT_UNIT.findall(wkt)
    if not units or re.search("deg|grad|radian", units[-1][0], re.I):
        return None
    return _correct_foot(units[-1][0], float(units[-1][1]))


def _correct_foot(name: str, metres: float) -> float:
    """Some writers name a foot and give its length as 1."""
    if metres == 1 and re.search("foot|feet", name, re.I):
        return US_FOOT if "us" in name.lower() else FOOT
    return metres
