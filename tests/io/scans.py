"""One small scan, written in each format by that format's own library."""

import h5py
import laspy
import numpy as np
from plyfile import PlyData, PlyElement
from pypcd4 import Encoding, PointCloud

COUNT = 300
_rng = np.random.default_rng(0)
XYZ = np.round(_rng.uniform(0, 40, (COUNT, 3)) + np.array([500_000, 5_400_000, 100]), 3)
RGB = _rng.integers(0, 256, (COUNT, 3)).astype(np.uint8)
INTENSITY = _rng.integers(0, 4000, COUNT).astype(np.uint16)
CLASS_CODES = _rng.choice([2, 6, 17], COUNT).astype(np.uint8)
LABEL = _rng.choice([-1, 1, 9], COUNT)
CONFIDENCE = _rng.random(COUNT, np.float32)

NAMES = ["x", "y", "z", "red", "green", "blue", "intensity", "label"]
RECORDS = np.rec.fromarrays([*XYZ.T, *RGB.T, INTENSITY, CLASS_CODES], names=NAMES)


def build_las_data(version="1.2", point_format=3):
    las = laspy.create(point_format=point_format, file_version=version)
    las.header.offsets, las.header.scales = [500_000, 5_400_000, 0], [0.001] * 3
    las.x, las.y, las.z = XYZ.T
    las.red, las.green, las.blue = RGB.T.astype(np.uint16) * 257
    las.intensity, las.classification = INTENSITY, CLASS_CODES
    return las


def _write_ply(path, **options):
    PlyData([PlyElement.describe(RECORDS, "vertex")], **options).write(path)


def _write_pcd(path, encoding):
    # As PCL does, text holds the packed colour as an integer.
    packed = PointCloud.encode_rgb(RGB).view("u4" if encoding == Encoding.ASCII else "f4")
    columns = [*XYZ.T, packed, INTENSITY, CLASS_CODES]
    names = ["x", "y", "z", "rgb", "intensity", "label"]
    PointCloud.from_points(columns, names, [c.dtype for c in columns]).save(path, encoding)


def _write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.attrs["site"] = "quarry"
        file.create_group("scan").update(
            points=XYZ, rgb=RGB, intensity=INTENSITY, label=CLASS_CODES
        )


WRITERS = {
    "scan.las": lambda path: build_las_data().write(path),
    "scan.laz": lambda path: build_las_data("1.4", 7).write(path),
    "little.ply": _write_ply,
    "big.ply": lambda path: _write_ply(path, byte_order=">"),
    "text.ply": lambda path: _write_ply(path, text=True),
    "text.pcd": lambda path: _write_pcd(path, Encoding.ASCII),
    "binary.pcd": lambda path: _write_pcd(path, Encoding.BINARY),
    "packed.pcd": lambda path: _write_pcd(path, Encoding.BINARY_COMPRESSED),
    "scan.csv": lambda path: np.savetxt(path, RECORDS, "%s", ",", header=",".join(NAMES)),
    "scan.npy": lambda path: np.save(path, RECORDS),
    "scan.npz": lambda path: np.savez(
        path, xyz=XYZ, colors=RGB, intensity=INTENSITY, labels=CLASS_CODES
    ),
    "scan.h5": _write_hdf5,
}


def write_scan(directory, name):
    WRITERS[name](directory / name)
    return directory / name
