"""E57: one or more scans, each with its own pose."""

from pathlib import Path

import numpy as np
from pye57 import E57, ScanHeader, libe57
from pye57.utils import convert_spherical_to_cartesian
from scipy.spatial.transform import Rotation

from octant_cnn.io.clouds.frame import Units
from octant_cnn.io.clouds.limits import (
    check_declared_count,
    check_point_count,
    translate_parse_errors,
)
from octant_cnn.io.clouds.names import AXES, COLORS, NORMALS
from octant_cnn.io.clouds.source import CloudSource, ReadOptions, concatenate_scans

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_NORMALS = ("nor:normalX", "nor:normalY", "nor:normalZ")
_NUMERIC_NODES = (libe57.FloatNode, libe57.IntegerNode, libe57.ScaledIntegerNode)
_VALIDITY_FLAGS = {"isIntensityInvalid": ("intensity",), "isColorInvalid": COLORS}


def read(path: Path, options: ReadOptions) -> CloudSource:
    with translate_parse_errors(path, "E57", libe57.E57Exception), E57(str(path)) as file:
        headers = [file.get_header(index) for index in range(file.scan_count)]
        check_point_count(path, sum(header.point_count for header in headers))
        scans = [_read_scan(path, file, header) for header in headers if header.point_count]
    source = CloudSource(path, concatenate_scans(scans))
    source.units = Units(1.0, 1.0)
    return source


def _read_scan(path: Path, file: E57, header: ScanHeader) -> dict[str, np.ndarray]:
    """`E57.read_scan` would drop invalid points, and fail on 16-bit colours."""
    fields = _read_fields(path, file, header)
    is_cartesian = _CARTESIAN[0] in fields
    names = _CARTESIAN if is_cartesian else _SPHERICAL
    xyz = np.stack([fields.pop(name) for name in names], axis=1)
    if not is_cartesian:
        xyz = convert_spherical_to_cartesian(xyz)
    state = fields.pop("cartesianInvalidState" if is_cartesian else "sphericalInvalidState", None)
    if state is not None:
        xyz[state != 0] = np.nan
    if "rowIndex" in fields:  # missing returns of a grid
        xyz[~xyz.any(axis=1)] = np.nan
    rotation = np.eye(3)
    if header.node.isDefined("pose/rotation"):
        quaternion = [header["pose"]["rotation"][name].value() for name in "xyzw"]
        rotation = Rotation.from_quat(quaternion).as_matrix()
    xyz = xyz @ rotation.T
    if header.node.isDefined("pose/translation"):
        xyz += [header["pose"]["translation"][axis].value() for axis in AXES]
    channels = dict(zip(AXES, xyz.T, strict=True))
    if set(_NORMALS) <= set(fields):
        normals = rotation @ [fields.pop(name) for name in _NORMALS]
        channels |= dict(zip(NORMALS, normals, strict=True))
    for color in COLORS:
        if (name := f"color{color.title()}") in fields:
            channels[color] = fields.pop(name)
            if header.node.isDefined(f"colorLimits/{name}Maximum"):
                limit = header["colorLimits"][f"{name}Maximum"].value()
                channels[color] *= 255 / (limit or 255)
    channels |= {name.rpartition(":")[2]: values for name, values in fields.items()}
    for flag, flagged_names in _VALIDITY_FLAGS.items():
        is_invalid = channels.pop(flag, None)
        for name in channels.keys() & flagged_names if is_invalid is not None else ():
            channels[name][is_invalid != 0] = np.nan
    return channels


def _read_fields(path: Path, file: E57, header: ScanHeader) -> dict[str, np.ndarray]:
    """Each numeric field of a scan's points, as float64."""
    prototype, point_count = libe57.StructureNode(header.points.prototype()), header.point_count
    names = [name for name in header.point_fields if isinstance(prototype[name], _NUMERIC_NODES)]
    fields, buffers = (
        {name: np.empty(point_count) for name in names},
        libe57.VectorSourceDestBuffer(),
    )
    for name, values in fields.items():
        buffers.append(
            libe57.SourceDestBuffer(file.image_file, name, values, point_count, True, True)
        )
    reader = header.points.reader(buffers)
    try:
        check_declared_count(path, point_count, reader.read())
    finally:
        reader.close()
    return fields
