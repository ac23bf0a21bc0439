"""LAS files as other software writes them: units, flags, extra bytes and counts."""

import struct

import laspy
import numpy as np
import pyproj
import pytest
from laspy.vlrs.known import WktCoordinateSystemVlr
from laspy.vlrs.vlrlist import VLRList
from scipy.spatial.distance import pdist

from octant_cnn.errors import InputError
from octant_cnn.io.clouds import read_cloud, write_labelled
from tests.io.scans import CLASS_CODES, CONFIDENCE, COUNT, INTENSITY, LABEL, XYZ, build_las_data

FOOT, US_FOOT = 0.3048, 1200 / 3937
LONG_ISLAND = pyproj.CRS(2263)  # in US survey feet
GEOGCS = pyproj.CRS(4269).to_wkt("WKT1_GDAL")
PROJCS = f'PROJCS["a",{GEOGCS},PROJECTION["Transverse_Mercator"]'
BOUND = pyproj.CRS("+proj=utm +zone=18 +ellps=GRS80 +towgs84=1,2,3 +units=ft +type=crs")


def build_key_record(keys):
    rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    return laspy.VLR("LASF_Projection", 34735, "", np.array(rows, "<u2").tobytes())


def write_las(path, xyz, scales, keys=None):
    las = laspy.create(point_format=1, file_version="1.2")
    las.header.offsets, las.header.scales = xyz[0], scales
    las.x, las.y, las.z = xyz.T
    las.vlrs.extend([build_key_record(keys)] if keys else [])
    las.write(path)
    return path


def write_result(path):
    write_labelled(read_cloud(path), target := path.with_stem("out"), LABEL, CONFIDENCE)
    return target


def patch_bytes(path, offset, layout, *values):
    content = bytearray(path.read_bytes())
    struct.pack_into(layout, content, offset, *values)
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("wkt", "keys", "horizontal", "vertical"),
    [
        ("", {1024: 1, 3072: 2263}, US_FOOT, US_FOOT),
        ("", {3072: 2263, 4096: 5703}, US_FOOT, 1),
        ("", {3072: 26918, 4096: 6360}, 1, US_FOOT),
        ("", {3072: 26918, 4096: 5703, 4099: 9003}, 1, US_FOOT),
        ("", {1024: 1, 2048: 4269, 3072: 32767, 3076: 9002}, FOOT, FOOT),
        (BOUND.to_wkt("WKT2_2019"), {}, FOOT, FOOT),
        (pyproj.CRS("EPSG:2263+5703").to_wkt("WKT2_2019"), {}, US_FOOT, 1),
        (LONG_ISLAND.to_wkt("WKT1_ESRI"), {4099: 9001}, US_FOOT, 1),
        (PROJCS + "]", {}, 1, 1),
        (PROJCS + "]", {3076: 9002}, FOOT, FOOT),
        (PROJCS + ',AUTHORITY["EPSG","2263"]]', {}, US_FOOT, US_FOOT),
        (PROJCS + ',UNIT["US survey foot",1]]', {}, US_FOOT, US_FOOT),
    ],
    ids=lambda value: str(value)[:30],
)
def test_declared_units(tmp_path, wkt, keys, horizontal, vertical):
    las = build_las_data("1.4", 7)
    las.vlrs.extend([WktCoordinateSystemVlr(wkt), build_key_record(keys)])
    las.write(path := tmp_path / "scan.las")
    np.testing.assert_allclose(read_cloud(path).xyz, XYZ * [horizontal, horizontal, vertical])


def test_declared_unit_overrides_default_unit(tmp_path):
    declared = write_las(tmp_path / "a.las", XYZ, [0.001] * 3, {3072: 26918})
    undeclared = write_las(tmp_path / "b.las", XYZ, [0.001] * 3)
    np.testing.assert_allclose(read_cloud(declared, default_unit="ft").xyz, XYZ)
    np.testing.assert_allclose(read_cloud(undeclared, default_unit="ft").xyz, XYZ * FOOT)


@pytest.mark.parametrize("longitude", [-71, 179.9998])
def test_degrees_are_projected(tmp_path, longitude):
    local = XYZ - XYZ.min(axis=0)
    azimuths, distances = np.degrees(np.arctan2(*local.T[:2])), np.hypot(*local.T[:2])
    start = np.full(COUNT, longitude), np.full(COUNT, 47)
    x, y, _ = pyproj.Geod(ellps="WGS84").fwd(*start, azimuths, distances)
    degrees, scales = np.column_stack([x, y, local[:, 2] / US_FOOT]), [2e-7, 1e-8, 0.001]
    path = write_las(tmp_path / "a.las", degrees, scales, {1024: 2, 2048: 4326, 4099: 9003})
    xyz = read_cloud(path).xyz
    np.testing.assert_allclose(xyz - xyz.min(axis=0), local, atol=0.02)
    np.testing.assert_array_equal(laspy.read(write_result(path)).xyz, laspy.read(path).xyz)


def test_undeclared_degrees_need_a_unit(tmp_path):
    degrees = (XYZ - XYZ.min(axis=0)) / [111_320, 110_574, 1] + [30, 0, 0]
    path = write_las(tmp_path / "a.las", degrees, [1e-9, 1e-9, 0.001])
    with pytest.raises(InputError, match="look like degrees; set unit=deg"):
        read_cloud(path)
    np.testing.assert_allclose(pdist(read_cloud(path, unit="deg").xyz), pdist(XYZ), atol=0.01)


@pytest.mark.parametrize("unit", [None, "m"])
def test_geocentric_coordinates_get_z_up(tmp_path, unit):
    geocentric = np.transpose(pyproj.Transformer.from_crs(32632, 4978).transform(*XYZ.T))
    path = write_las(tmp_path / "a.las", geocentric, [0.001] * 3, {2048: 4978})
    xyz = read_cloud(path, unit=unit).xyz
    np.testing.assert_allclose(xyz[:, 2], XYZ[:, 2], atol=0.002)
    np.testing.assert_allclose(pdist(xyz), pdist(XYZ), atol=0.03)


@pytest.mark.parametrize("location", ["vlr", "evlr", "repeated"])
def test_several_extra_bytes_records_and_no_data(tmp_path, location):
    las = build_las_data("1.4", 7)
    las.add_extra_dim(laspy.ExtraBytesParams("amplitude", "u2"))
    las.add_extra_dim(laspy.ExtraBytesParams("echo", "i2", scales=[0.5], offsets=[0], no_data=[12]))
    las.amplitude, las.echo = INTENSITY, CLASS_CODES
    entries = las.vlrs.extract("ExtraBytesVlr")[0].record_data_bytes()
    first, second, both = (
        laspy.VLR("LASF_Spec", 4, "", data) for data in (entries[:192], entries[192:], entries)
    )
    las.vlrs.extend({"vlr": [first, second], "evlr": [], "repeated": [first, both]}[location])
    las.evlrs = VLRList([both] if location == "evlr" else [])
    las.write(path := tmp_path / "scan.laz")
    cloud = read_cloud(path)
    np.testing.assert_array_equal(cloud.channel("amplitude"), INTENSITY)
    np.testing.assert_array_equal(
        cloud.channel("echo"), np.where(CLASS_CODES == 6, np.nan, CLASS_CODES)
    )
    result = laspy.read(write_result(path))
    for name, expected in {"amplitude": INTENSITY, "echo": CLASS_CODES, "label": LABEL}.items():
        np.testing.assert_array_equal(result[name], expected)


@pytest.mark.parametrize("count", [0, 100])
def test_all_points_of_a_stale_las_are_read(tmp_path, count):
    build_las_data().write(path := tmp_path / "scan.las")
    patch_bytes(path, 107, "<I", count)
    np.testing.assert_allclose(laspy.read(write_result(path)).xyz, XYZ)


def test_padding_after_the_points_is_ignored(tmp_path):
    build_las_data().write(path := tmp_path / "scan.las")
    path.write_bytes(path.read_bytes() + bytes(34 * 3))
    assert len(read_cloud(path)) == COUNT


@pytest.mark.parametrize(
    ("version", "point_format", "offset", "stored"), [("1.2", 3, 107, "more"), ("1.4", 7, 247, 300)]
)
def test_a_stale_laz_is_rejected(tmp_path, version, point_format, offset, stored):
    build_las_data(version, point_format).write(path := tmp_path / "scan.laz")
    patch_bytes(path, offset, "<I", 290)
    with pytest.raises(InputError, match=f"declares 290 points, but the file holds {stored}"):
        read_cloud(path)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_legacy_counts_are_read_and_written(tmp_path, suffix):
    las = build_las_data("1.4", 3)
    las.return_number = np.where(np.arange(COUNT) < 100, 1, 2)
    las.write(path := tmp_path / f"scan{suffix}")
    patch_bytes(path, 107, "<I", COUNT)
    patch_bytes(path, 247, "<Q", 0)
    content = write_result(path).read_bytes()
    assert struct.unpack_from("<3I", content, 107) == (COUNT, 100, 200)
    assert struct.unpack_from("<Q", content, 247) == (COUNT,)


def test_laz_that_would_crash_its_decoder_is_rejected(tmp_path):
    build_las_data().write(path := tmp_path / "scan.laz")
    content = path.read_bytes()
    (point_offset,) = struct.unpack_from("<I", content, 96)
    (table_offset,) = struct.unpack_from("<q", content, point_offset)
    compressor_offset = content.index(b"laszip encoded") + 52
    for offset, layout, value, cause in [
        (compressor_offset, "<H", 1, "unchunked"),
        (table_offset + 4, "<I", 2**32 - 1, "chunks"),
        (100, "<I", 2**32 - 1, "VLRs"),
    ]:
        path.write_bytes(content)
        patch_bytes(path, offset, layout, value)
        with pytest.raises(InputError, match=cause):
            read_cloud(path)
    path.write_bytes(content)
    patch_bytes(path, compressor_offset + 12, "<I", 2**32 - 2)  # a chunk of 146 GB
    assert len(read_cloud(path)) == COUNT
    # Variable-size chunks without a table make lazrs panic.
    path.write_bytes(content[:table_offset])
    patch_bytes(path, compressor_offset + 12, "<I", 2**32 - 1)
    patch_bytes(path, point_offset, "<q", -1)
    with pytest.raises(InputError, match="not a valid LAS"):
        read_cloud(path)
