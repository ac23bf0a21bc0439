import re
import struct
from pathlib import Path

import h5py
import laspy
import numpy as np
import pytest
import trimesh
from laspy.vlrs.known import WktCoordinateSystemVlr
from plyfile import PlyData, PlyElement

from octant_cnn.errors import InputError
from octant_cnn.io.clouds import limits, read_cloud
from octant_cnn.io.clouds.formats import READABLE_SUFFIXES
from octant_cnn.io.clouds.listing import require_cloud_files
from tests.io.scans import (
    CLASS_CODES,
    COUNT,
    INTENSITY,
    RGB,
    WRITERS,
    XYZ,
    build_las_data,
    write_scan,
)

COLORS, NORMALS = ["red", "green", "blue"], ["normal_x", "normal_y", "normal_z"]


def save_and_read(tmp_path, table, **options):
    np.save(tmp_path / "table.npy", table)
    return read_cloud(tmp_path / "table.npy", **options)


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_scan(tmp_path, name):
    cloud = read_cloud(write_scan(tmp_path, name))
    assert cloud.xyz.dtype == np.float64
    np.testing.assert_allclose(cloud.xyz, XYZ, rtol=0, atol=1e-8)
    np.testing.assert_array_equal(cloud.stack_channels(COLORS), RGB)
    np.testing.assert_array_equal(cloud.channel("Intensity"), INTENSITY)
    np.testing.assert_array_equal(cloud.labels(), CLASS_CODES)
    with pytest.raises(InputError, match=f"{name}: has no channel 'ring'; it has .*intensity"):
        cloud.channel("ring")


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("fraction", [0, 0.002, 0.03, 0.6])
def test_empty_or_truncated_file_error_names_the_file(tmp_path, name, fraction):
    path = write_scan(tmp_path, name)
    content = path.read_bytes()
    content = content[: int(len(content) * fraction)]
    path.write_bytes(content.rpartition(b",")[0] if name == "scan.csv" and fraction else content)
    with pytest.raises(InputError, match=f"{name}.*(empty|truncated|no points|header names)"):
        read_cloud(path)


@pytest.mark.parametrize("name", [n for n in WRITERS if n.endswith(("ply", "pcd", "npy"))])
def test_wrong_header_count_is_rejected(tmp_path, name):
    path = write_scan(tmp_path, name)
    content = path.read_bytes()
    for keyword in (b"vertex ", b"POINTS ", b"'shape': ("):
        content = content.replace(keyword + b"300", keyword + b"3000000000")
    path.write_bytes(content.replace(b" " * 7 + b"\n", b"\n", 1) if "npy" in name else content)
    with pytest.raises(InputError, match=r"declares 3,000,000,000 \w+, but the file holds at most"):
        read_cloud(path)


@pytest.mark.parametrize(
    ("suffix", "count", "cause"),
    [
        (".las", COUNT + 1, "holds at most 300"),
        (".laz", 400_000_000, "is truncated"),
        (".laz", 4_000_000_000, "over the limit"),
    ],
)
def test_wrong_las_point_count_is_rejected(tmp_path, suffix, count, cause):
    path = tmp_path / f"scan{suffix}"
    build_las_data().write(path)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, 107, count)
    path.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_cloud(path)


def test_file_over_size_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 20_000)
    np.savez_compressed(tmp_path / "small.npz", xyz=np.zeros((1000, 3)))
    for path in (tmp_path / "small.npz", write_scan(tmp_path, "text.ply")):
        with pytest.raises(InputError, match="over the limit"):
            read_cloud(path)


@pytest.mark.parametrize("up", ["x", "y", "z", "-x", "-y", "-z"])
def test_up_axis_rotates_points_and_normals_without_mirroring(tmp_path, up):
    cloud = save_and_read(tmp_path, np.hstack([np.eye(3) * 1000, np.eye(3)]), up=up, unit="mm")
    np.testing.assert_allclose(cloud.xyz["xyz".index(up[-1])], [0, 0, -1 if "-" in up else 1])
    assert np.linalg.det(cloud.xyz) == pytest.approx(1)
    np.testing.assert_allclose(cloud.stack_channels(NORMALS), cloud.xyz)
    if up == "y":
        np.testing.assert_allclose([1, 2, 3] @ cloud.xyz, [1, -3, 2])


@pytest.mark.parametrize("option", [{"up": "w"}, {"unit": "furlong"}, {"unit": 0}])
def test_invalid_up_or_unit_is_rejected(tmp_path, option):
    with pytest.raises(InputError, match=f"{next(iter(option))}=.*expected"):
        save_and_read(tmp_path, XYZ, **option)


def test_unit_argument_overrides_declared_las_units(tmp_path):
    las = build_las_data("1.4", 7)
    plane = 'PROJCS["a",GEOGCS["b",UNIT["degree",0.017]],UNIT["foot",0.3048]]'
    las.vlrs.append(WktCoordinateSystemVlr(f'COMPD_CS["c",{plane},VERT_CS["d",UNIT["metre",1]]]'))
    las.write(tmp_path / "feet.las")
    np.testing.assert_allclose(read_cloud(tmp_path / "feet.las").xyz, XYZ * [0.3048, 0.3048, 1])
    np.testing.assert_allclose(read_cloud(tmp_path / "feet.las", unit=2).xyz, XYZ * 2)
    las.vlrs[0].string = 'GEOGCS["b",UNIT["degree",0.017]]'
    las.write(tmp_path / "degrees.las")
    cloud = read_cloud(tmp_path / "degrees.las")
    assert cloud.unit is None
    assert "degrees" in cloud.notes[0]


@pytest.mark.parametrize("stored", [RGB, RGB / 255, RGB * 257.0])
def test_colors_are_scaled_to_255(tmp_path, stored):
    cloud = save_and_read(tmp_path, np.hstack([XYZ, stored]), columns="x,y,z,r,g,b")
    np.testing.assert_allclose(cloud.stack_channels(COLORS), RGB, atol=1e-3)


UNIT_VECTORS = (RGB - 127.5) / np.linalg.norm(RGB - 127.5, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("extra", "names", "is_ambiguous"),
    [
        ([], [], False),
        ([CLASS_CODES], ["label"], True),
        ([INTENSITY], ["intensity"], True),
        ([INTENSITY, CLASS_CODES], ["intensity", "label"], True),
        ([RGB], COLORS, False),
        ([UNIT_VECTORS], NORMALS, False),
        ([XYZ], ["column_4", "column_5", "column_6"], True),
        ([RGB, CLASS_CODES], [*COLORS, "label"], True),
        ([UNIT_VECTORS, CLASS_CODES], [*NORMALS, "label"], True),
        ([INTENSITY, RGB], ["intensity", *COLORS], True),
    ],
)
def test_column_names_are_inferred(tmp_path, caplog, extra, names, is_ambiguous):
    assert list(save_and_read(tmp_path, np.column_stack([XYZ, *extra])).channel_names) == names
    assert ("columns=" in caplog.text) == is_ambiguous


def test_labels_must_be_integers(tmp_path):
    cloud = save_and_read(
        tmp_path, [[0, 0, 0, 45.0, 1], [1, 1, 1, np.nan, 0.5]], columns="x y z label a"
    )
    assert cloud.labels().tolist() == [45, -1]
    with pytest.raises(InputError, match=r"'a' holds no label codes: point 2 has 0\.5"):
        cloud.labels("a")


def test_kitti_scan_keeps_nan_points(tmp_path):
    scan = np.array([[1, 2, 3, 0.5], [np.nan, 0, 0, 0], [4, 5, 6, 0.25]], "<f4")
    scan.tofile(tmp_path / "000001.bin")
    cloud = read_cloud(tmp_path / "000001.bin")
    np.testing.assert_array_equal(np.column_stack([cloud.xyz, cloud.channel("intensity")]), scan)
    assert cloud.finite.tolist() == [True, False, True]
    with pytest.raises(InputError, match="is truncated, or has other columns"):
        read_cloud(tmp_path / "000001.bin", columns="x,y,z,intensity,ring")


def test_array_that_is_not_one_cloud_is_rejected(tmp_path):
    with h5py.File(tmp_path / "shapes.h5", "w") as file:
        file["data"] = np.zeros((5, 16, 3))
    with pytest.raises(InputError, match=r"shape \(5, 16, 3\).*expected one cloud"):
        read_cloud(tmp_path / "shapes.h5")
    with pytest.raises(InputError, match="transpose"):
        save_and_read(tmp_path, XYZ.T)
    with pytest.raises(InputError, match="pickled"):
        save_and_read(tmp_path, np.array([{}]))


@pytest.mark.parametrize("kind", ["off", "obj", "stl", "stl_ascii", "ply"])
def test_meshes_are_sampled_by_area(tmp_path, kind):
    path = tmp_path / f"box.{kind[:3]}"
    trimesh.creation.box((1, 2, 4)).export(path, kind)
    cloud = read_cloud(path)
    on_face = np.isclose(np.abs(cloud.xyz), (0.5, 1, 2), rtol=0, atol=1e-9)
    np.testing.assert_allclose(on_face.mean(axis=0), np.array([8, 4, 2]) / 14, atol=0.02)
    np.testing.assert_allclose(
        cloud.stack_channels(NORMALS), on_face * np.sign(cloud.xyz), atol=1e-6
    )
    np.testing.assert_array_equal(read_cloud(path).xyz, cloud.xyz)
    if kind != "obj":  # OBJ declares no count
        path.write_bytes(path.read_bytes()[:-60])
        with pytest.raises(InputError, match="truncated"):
            read_cloud(path)


@pytest.mark.parametrize("text", [True, False])
def test_ply_samples_get_nearest_vertex_label(tmp_path, text):
    corners = [(0, 0, 0, 3), (1, 0, 0, 7), (1, 1, 0, 7), (0, 1, 0, 3)]
    vertices = np.array(corners, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("label", "u1")])
    faces = np.array([([0, 1, 2, 3],)], [("vertex_indices", "i4", 4)])
    elements = [PlyElement.describe(vertices, "vertex"), PlyElement.describe(faces, "face")]
    PlyData(elements, text=text).write(tmp_path / "square.ply")
    cloud = read_cloud(tmp_path / "square.ply")
    np.testing.assert_allclose(cloud.xyz.mean(axis=0), [0.5, 0.5, 0], atol=0.02)
    np.testing.assert_array_equal(cloud.labels(), np.where(cloud.xyz[:, 0] < 0.5, 3, 7))


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("obj", b" ", b"\t"),
        ("obj", b"f 2 ", b"  f\t2 "),
        ("obj", b"\n", b" # caf\xe9\n"),
        ("obj", b"\nf 2 ", b"\ng caf\xe9\nf 2 "),
        ("off", b"\n", b" # caf\xe9\n"),
        ("stl_ascii", b"\n", b"\r"),
        ("stl_ascii", b"solid", b"solid caf\xe9"),
        ("ply", b"comment ", "comment 点云 ".encode()),
    ],
)
def test_mesh_syntax_variants_give_the_same_points(tmp_path, kind, old, new):
    path = tmp_path / f"box.{kind[:3]}"
    trimesh.creation.box((1, 2, 4)).export(path, kind)
    expected, content = read_cloud(path).xyz.copy(), path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new))
    np.testing.assert_array_equal(read_cloud(path).xyz, expected)


@pytest.mark.parametrize("name", ["text.ply", "text.pcd"])
@pytest.mark.parametrize("line_end", [b"\r", b"\r\n", b"  \n"])
def test_line_ends_of_ply_and_pcd(tmp_path, name, line_end):
    path = write_scan(tmp_path, name)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", line_end))
    np.testing.assert_allclose(read_cloud(path).xyz, XYZ, rtol=0, atol=1e-8)


def test_listing_skips_hidden_and_unrelated_files(tmp_path):
    for name in ("b.LAZ", "a.ply", "notes.md", "._a.ply", "sub/c.xyz", ".git/d.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in require_cloud_files(tmp_path)] == ["a.ply", "b.LAZ", "c.xyz"]


def test_symlinked_directory_is_listed_once(tmp_path):
    scans, elsewhere = tmp_path / "scans", tmp_path / "elsewhere"
    for path in (scans / "train/a.laz", elsewhere / "b.laz"):
        path.parent.mkdir(parents=True)
        path.touch()
    for link, target in {"test": elsewhere, "twice": elsewhere, "train/loop": scans}.items():
        (scans / link).symlink_to(target)
    assert require_cloud_files(scans) == [scans / "test/b.laz", scans / "train/a.laz"]


def test_real_las(real_data):
    feet = {"autzen_trim": 0.3048, "1_4_w_evlr": 1200 / 3937}
    paths = require_cloud_files(real_data / "formats/las")
    assert len(paths) == 5
    for path in paths:
        cloud, las = read_cloud(path), laspy.read(path)
        np.testing.assert_allclose(cloud.xyz, las.xyz * feet.get(path.stem, 1), rtol=1e-12)
        np.testing.assert_array_equal(cloud.labels(), las.classification)
        np.testing.assert_array_equal(cloud.channel("intensity"), las.intensity)
        if "red" in cloud.channel_names:  # 8-bit values in all of these
            np.testing.assert_array_equal(cloud.channel("red"), las.red)


def test_real_text(real_data):
    formats = real_data / "formats"
    releases = {
        "shapenetpart_v0/*/points/*": (None, []),
        "shapenetpart_v0_normal/*/*": (None, [*NORMALS, "label"]),
        "modelnet40_normal_resampled/*/*": (",", NORMALS),
    }
    for pattern, (delimiter, names) in releases.items():
        paths = list(formats.glob(pattern))
        assert paths
        for path in paths:
            cloud, table = read_cloud(path), np.loadtxt(path, delimiter=delimiter)
            np.testing.assert_array_equal(cloud.xyz, table[:, :3])
            np.testing.assert_array_equal(cloud.stack_channels(names), table[:, 3:].astype("f4"))


def test_real_pcd_ply_and_off(real_data):
    formats = real_data / "formats"
    table = np.loadtxt(formats / "pcd/ascii.pcd", skiprows=11)
    colors = table[:, 3:].astype("<f4").view("u1")[:, 2::-1]
    for name in ("ascii", "binary", "binary_compressed"):
        cloud = read_cloud(formats / f"pcd/{name}.pcd")
        np.testing.assert_allclose(cloud.xyz, table[:, :3], atol=1e-7)
        np.testing.assert_array_equal(cloud.stack_channels(COLORS), colors)
    chair, expected = read_cloud(formats / "ply/chair.ply"), trimesh.load(formats / "ply/chair.ply")
    np.testing.assert_array_equal(chair.xyz, expected.vertices)
    np.testing.assert_array_equal(chair.stack_channels(COLORS), expected.colors[:, :3])
    for path in (formats / "off").iterdir():
        mesh = trimesh.load_mesh(path, process=False)
        center = read_cloud(path).xyz.mean(axis=0)
        np.testing.assert_allclose(center, mesh.centroid, atol=0.02 * mesh.extents.max())


def test_docs_list_each_readable_suffix():
    page = (Path(__file__).parents[2] / "docs/custom-data.md").read_text()
    rows = page.partition("| Format |")[2].partition("\n\n")[0].splitlines()[2:]
    assert {s for row in rows for s in re.findall(r"\.\w+", row.split("|")[2])} == set(
        READABLE_SUFFIXES
    )
