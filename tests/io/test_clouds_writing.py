import struct

import h5py
import laspy
import numpy as np
import pytest
from laspy.vlrs.vlrlist import VLRList
from plyfile import PlyData, PlyElement
from pypcd4 import PointCloud

from octant_cnn.errors import InputError
from octant_cnn.io.clouds import check_writable, read_cloud, write_labelled
from octant_cnn.io.clouds.formats import WRITABLE_SUFFIXES
from tests.io import scans
from tests.io.scans import (
    CLASS_CODES,
    CONFIDENCE,
    INTENSITY,
    LABEL,
    RGB,
    XYZ,
    build_las_data,
    write_scan,
)

COLORS = ["red", "green", "blue"]


def write_labelled_copy(path, target, **options):
    cloud = read_cloud(path, up="y", unit="ft")  # neither may reach the output
    label, confidence = np.resize(LABEL, len(cloud)), np.resize(CONFIDENCE, len(cloud))
    write_labelled(cloud, target, label, confidence, **options)
    return target


def assert_labelled(cloud):
    np.testing.assert_array_equal(cloud.labels("label"), LABEL)
    np.testing.assert_array_equal(cloud.channel("confidence").astype("f4"), CONFIDENCE)
    np.testing.assert_array_equal(cloud.stack_channels(COLORS), RGB)
    np.testing.assert_array_equal(cloud.channel("intensity"), INTENSITY)


@pytest.mark.parametrize("name", scans.WRITERS)
def test_same_format_keeps_everything_through_two_labellings(tmp_path, name):
    path = write_scan(tmp_path, name)
    once = write_labelled_copy(path, tmp_path / f"once-{name}")
    before, after = (
        read_cloud(path),
        read_cloud(write_labelled_copy(once, tmp_path / f"twice-{name}")),
    )
    assert_labelled(after)
    assert after.xyz.tobytes() == before.xyz.tobytes()
    for channel in before.channel_names:
        new_name = "original_label" if channel == "label" else channel
        np.testing.assert_array_equal(after.channel(new_name), before.channel(channel))
    np.testing.assert_array_equal(after.channel("original_confidence").astype("f4"), CONFIDENCE)
    assert len(after.channel_names) == len(before.channel_names) + 4


@pytest.mark.parametrize("suffix", WRITABLE_SUFFIXES)
@pytest.mark.parametrize("name", ["scan.laz", "big.ply", "scan.csv"])
def test_conversion_preserves_coordinates_and_channels(tmp_path, name, suffix):
    cloud = read_cloud(write_labelled_copy(write_scan(tmp_path, name), tmp_path / f"out{suffix}"))
    assert_labelled(cloud)
    np.testing.assert_allclose(cloud.xyz, XYZ, rtol=0, atol=1e-7)
    original_codes = cloud.labels("classification" if name == "scan.laz" else "original_label")
    np.testing.assert_array_equal(original_codes, CLASS_CODES)


def read_raw_vlrs(path):
    """Each VLR's owner, id, description and bytes, read without laspy."""
    content = path.read_bytes()
    position, _, count = struct.unpack_from("<HII", content, 94)
    records = []
    for _ in range(count):
        owner, record_id, size, text = struct.unpack_from("<2x16sHH32s", content, position)
        position += 54 + size
        owner, text = (name.partition(b"\0")[0] for name in (owner, text))
        records.append((owner, record_id, text, content[position - size : position]))
    return [record for record in records if record[0] != b"laszip encoded"]


def assert_las_preserved(path, target):
    before, after = laspy.read(path), laspy.read(target)
    size = before.header.point_format.size
    rows = [las.points.array.view("u1").reshape(len(las), -1)[:, :size] for las in (before, after)]
    np.testing.assert_array_equal(*rows)
    np.testing.assert_array_equal(after["label"], np.resize(LABEL, len(after)))
    old, new = path.read_bytes(), target.read_bytes()
    assert (new[:26], new[90:94]) == (old[:26], old[90:94])  # ids, version and date
    for name in (slice(26, 58), slice(58, 90)):  # of the system and the software
        assert new[name].partition(b"\0")[0] == old[name].partition(b"\0")[0]
    assert new[131:179] == old[131:179]  # scales and offsets
    for original_vlr, written_vlr in zip(read_raw_vlrs(path), read_raw_vlrs(target), strict=False):
        is_extended = original_vlr[:2] == (b"LASF_Spec", 4)
        assert (
            *written_vlr[:3],
            written_vlr[3][: len(original_vlr[3])] if is_extended else written_vlr[3],
        ) == original_vlr
    assert len(read_raw_vlrs(target)) >= len(read_raw_vlrs(path))
    assert list(after.evlrs or ()) == list(before.evlrs or ())


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_las_keeps_its_header_and_records(tmp_path, suffix):
    las = build_las_data("1.4", 7)
    las.header.system_identifier, las.header.file_source_id = "scanner 7", 12
    las.add_extra_dim(laspy.ExtraBytesParams("echo", "i2", scales=[0.1], offsets=[0], no_data=[-9]))
    las.echo = CLASS_CODES / 10
    las.vlrs.append(laspy.VLR("survey", 1, "site", b"quarry"))
    las.evlrs = VLRList([laspy.VLR("survey", 2, "log", b"long" * 20_000)])
    path = tmp_path / f"in{suffix}"
    las.write(path)
    path.write_bytes(path.read_bytes().replace(b"scanner", b"sc\xe4nner"))
    assert_las_preserved(path, write_labelled_copy(path, tmp_path / f"out{suffix}"))
    np.testing.assert_allclose(read_cloud(path).channel("echo"), CLASS_CODES / 10)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(InputError, match="truncated"):
        read_cloud(path)


def test_las_with_undescribed_extra_bytes(tmp_path):
    las = build_las_data()
    las.add_extra_dim(laspy.ExtraBytesParams("private", "u2"))
    las.private = INTENSITY
    las.vlrs.extract("ExtraBytesVlr")
    las.write(tmp_path / "in.las")
    assert_las_preserved(
        tmp_path / "in.las", write_labelled_copy(tmp_path / "in.las", tmp_path / "out.las")
    )


@pytest.mark.parametrize("day_and_year", [(0, 0), (0, 2018), (366, 2021)])
def test_las_preserves_invalid_creation_date(tmp_path, day_and_year):
    build_las_data().write(path := tmp_path / "in.las")
    data = path.read_bytes()
    path.write_bytes(data[:90] + np.array(day_and_year, "<u2").tobytes() + data[94:])
    assert_las_preserved(path, write_labelled_copy(path, tmp_path / "out.las"))


def test_real_las_files_are_kept(tmp_path, real_data):
    for path in (real_data / "formats/las").iterdir():
        target = write_labelled_copy(path, tmp_path / path.name)
        assert_las_preserved(path, target)


def test_las_classification(tmp_path):
    las = build_las_data()
    las.withheld = CLASS_CODES == 6  # shares a byte with the class
    las.write(tmp_path / "in.las")
    after = laspy.read(
        write_labelled_copy(tmp_path / "in.las", tmp_path / "out.laz", las_classification=True)
    )
    np.testing.assert_array_equal(after.classification, np.where(LABEL < 0, CLASS_CODES, LABEL))
    np.testing.assert_array_equal(after.withheld, CLASS_CODES == 6)


def test_las_from_a_wide_cloud_with_fractional_intensity(tmp_path):
    table = np.array([[-9e6, 5_400_000.001, 0, 0.25], [9e6, 5_400_000.002, 0, 0.5]])
    np.save(tmp_path / "wide.npy", table)
    las = laspy.read(write_labelled_copy(tmp_path / "wide.npy", tmp_path / "out.las"))
    np.testing.assert_allclose(las.xyz, table[:, :3], rtol=0, atol=1e-6)
    np.testing.assert_array_equal(las.original_intensity, table[:, 3])


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize("shape", [(), (2,)], ids=["scalars", "lists"])
def test_ply_keeps_comments_and_other_elements(tmp_path, text, shape):
    camera = PlyElement.describe(np.full(1, 3, [("focus", "f4", shape)]), "camera")
    vertex = PlyElement.describe(scans.RECORDS, "vertex")
    PlyData([camera, vertex], text, ">", ["EPSG:25832"], ["rig"]).write(tmp_path / "in.ply")
    ply = PlyData.read(write_labelled_copy(tmp_path / "in.ply", tmp_path / "out.ply"))
    assert (ply.text, ply.comments, ply.obj_info) == (text, ["EPSG:25832"], ["rig"])
    assert np.all(ply["camera"]["focus"][0] == 3)
    np.testing.assert_array_equal(ply["vertex"]["y"], XYZ[:, 1])
    np.testing.assert_array_equal(ply["vertex"]["label"], LABEL)


def test_organized_pcd_preserves_grid_nan_points_and_colors(tmp_path):
    header = "VERSION .7\nFIELDS x y z rgb _\nSIZE 4 4 4 4 1\nTYPE F F F F U\nCOUNT 1 1 1 1 2\n"
    header += "WIDTH 1\nHEIGHT 2\nVIEWPOINT 1 2 3 1 0 0 0\nPOINTS 2\nDATA ascii\n"
    (tmp_path / "in.pcd").write_text(header + "nan nan nan 0 0 0 \n1 2 3 2.3418052e-38 0 0\n")
    after = PointCloud.from_path(write_labelled_copy(tmp_path / "in.pcd", tmp_path / "out.pcd"))
    assert (after.metadata.height, after.metadata.viewpoint[:3]) == (2, (1, 2, 3))
    np.testing.assert_array_equal(after.pc_data["x"], [np.nan, 1])
    assert PointCloud.decode_rgb(after.pc_data["rgb"].copy())[1].tolist() == [255, 0, 0]
    with pytest.raises(InputError, match="LAS cannot hold the 1 points without coordinates"):
        check_writable(read_cloud(tmp_path / "in.pcd"), tmp_path / "out.las", [1])


def test_hdf5_and_npz_preserve_non_channel_entries(tmp_path):
    with h5py.File(
        write_labelled_copy(write_scan(tmp_path, "scan.h5"), tmp_path / "out.h5")
    ) as file:
        assert file.attrs["site"] == "quarry"
        np.testing.assert_array_equal(file["scan/label"], LABEL)
    np.savez(tmp_path / "shape.npz", points=XYZ, label=4, about={"a": 1})
    with np.load(write_labelled_copy(tmp_path / "shape.npz", tmp_path / "out.npz")) as archive:
        assert archive["original_label"] == 4
        assert archive.files == ["points", "original_label", "about", "label", "confidence"]


@pytest.mark.parametrize(
    ("target", "code", "las_classification", "cause"),
    [
        ("scan.las", 1, False, "would overwrite the input"),
        ("link.las", 1, False, "would overwrite the input"),
        ("scan.las/out.las", 1, False, "is not a writable directory"),
        ("out.obj", 1, False, "cannot hold labels"),
        ("out.ply", 2**31, False, "does not fit in 32 bits"),
        ("out.ply", 1, True, "only LAS and LAZ"),
        ("out.laz", 32, True, "point format 3 holds codes 0 to 31, not 32"),
    ],
)
def test_invalid_target_or_code_is_rejected(tmp_path, target, code, las_classification, cause):
    cloud = read_cloud(write_scan(tmp_path, "scan.las"))
    (tmp_path / "link.las").hardlink_to(cloud.path)
    target, options = tmp_path / target, {"las_classification": las_classification}
    with pytest.raises(InputError, match=cause):
        check_writable(cloud, target, [0, code], **options)
    with pytest.raises(InputError, match=cause):
        write_labelled(cloud, target, np.full(len(cloud), code), CONFIDENCE, **options)


def test_failed_write_preserves_previous_output(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("disk full")

    path = write_scan(tmp_path, "scan.las")
    (tmp_path / "out.las").write_text("earlier")
    monkeypatch.setattr(laspy.LasWriter, "write_points", fail)
    with pytest.raises(OSError, match="disk full"):
        write_labelled_copy(path, tmp_path / "out.las")
    assert (tmp_path / "out.las").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("name", ["scan.laz", "little.ply", "text.ply"])
def test_writing_in_chunks(tmp_path, monkeypatch, name):
    monkeypatch.setattr("octant_cnn.io.clouds.label_fields.CHUNK_ROW_COUNT", 64)
    assert_labelled(
        read_cloud(write_labelled_copy(write_scan(tmp_path, name), tmp_path / f"out-{name}"))
    )


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["big.ply", "text.ply"])
def test_non_ascii_ply_header_is_escaped(tmp_path, name, encoding):
    path = write_scan(tmp_path, name)
    header = path.read_bytes().replace(b"element", "comment é\nelement".encode(encoding), 1)
    path.write_bytes(header.replace(b"intensity", "intensité".encode(encoding), 1))
    ply = PlyData.read(write_labelled_copy(path, tmp_path / "out.ply"))
    escaped = {"utf-8": r"\xc3\xa9", "cp1252": r"\xe9"}[encoding]
    assert ply.comments == [escaped]
    np.testing.assert_array_equal(ply["vertex"][f"intensit{escaped}"], scans.INTENSITY)
    np.testing.assert_array_equal(ply["vertex"]["y"], XYZ[:, 1])
