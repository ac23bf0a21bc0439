"""Files that do not name their columns, or that keep their labels elsewhere."""

import numpy as np
import pytest

from octant_cnn.errors import InputError
from octant_cnn.io.clouds import read_cloud
from octant_cnn.io.clouds.listing import list_scan_files, require_cloud_files
from tests.io.scans import CLASS_CODES, COUNT, INTENSITY, RGB, XYZ

COLORS = ["red", "green", "blue"]
LOCAL = XYZ - XYZ.mean(axis=0)


def write_and_read(path, *columns, **options):
    np.savetxt(path, np.column_stack(columns))
    return read_cloud(path, **options)


@pytest.mark.parametrize("first", [np.arange(COUNT), 7 * np.arange(COUNT) + 1000, CLASS_CODES])
def test_a_leading_id_or_code_is_not_x(tmp_path, first):
    with pytest.raises(InputError, match=r"first column .* columns="):
        write_and_read(tmp_path / "scan.txt", first, XYZ)
    cloud = write_and_read(tmp_path / "scan.txt", first, XYZ, columns="id,x,y,z")
    np.testing.assert_array_equal(cloud.xyz, XYZ)


def test_integer_raster_column_is_not_an_id(tmp_path):
    grid = np.mgrid[:15, :20].reshape(2, -1).T
    cloud = write_and_read(tmp_path / "scan.xyz", grid, XYZ[:, 2], INTENSITY)
    np.testing.assert_array_equal(cloud.xyz[:, :2], grid)


@pytest.mark.parametrize("last", [CLASS_CODES, INTENSITY])
def test_pts_with_colours_first_is_rejected(tmp_path, last):
    with pytest.raises(InputError, match="columns="):
        write_and_read(tmp_path / "scan.pts", XYZ, RGB, last)
    cloud = write_and_read(tmp_path / "scan.pts", XYZ, INTENSITY % 256, RGB)
    np.testing.assert_array_equal(cloud.stack_channels(COLORS), RGB)


def test_ambiguous_color_columns_are_not_inferred(tmp_path):
    with pytest.raises(InputError, match=r"no channel 'red'.*columns="):
        write_and_read(tmp_path / "scan.txt", XYZ, RGB, INTENSITY % 256).channel("red")


@pytest.mark.parametrize(("scale", "outlier"), [(1, 256), (1, 65535), (1 / 255, 1.002)])
def test_color_outlier_does_not_change_the_range(tmp_path, scale, outlier):
    stored = RGB * float(scale)
    stored[0, 0] = outlier
    colors = write_and_read(tmp_path / "scan.txt", XYZ, stored).stack_channels(COLORS)
    assert colors[0, 0] == 255
    np.testing.assert_allclose(colors[1:], RGB[1:], atol=1e-3)


@pytest.mark.parametrize("point_count", [300, 30_000])
@pytest.mark.parametrize("column_count", [3, 4, 5, 6, 8])
@pytest.mark.parametrize("extent", [(60, 40, 10), (9, 9, 9)])
def test_bin_with_another_column_count_is_rejected(tmp_path, point_count, column_count, extent):
    table = np.random.default_rng(0).random((point_count, 8)) * [*extent, 1, 32, 1, 1, 1]
    table[:, :column_count].astype("<f4").tofile(path := tmp_path / "scan.bin")
    if column_count != 4:
        with pytest.raises(InputError, match="columns="):
            read_cloud(path)
    columns = None if column_count == 4 else list("xyzabcde"[:column_count])
    np.testing.assert_allclose(read_cloud(path, columns=columns).xyz, table[:, :3], atol=1e-5)


@pytest.mark.parametrize("value", [-9999, np.finfo("f4").min, 1e300])
def test_no_data_height_is_masked(tmp_path, value):
    heights = np.where(np.arange(COUNT) % 10, XYZ[:, 2], value)
    cloud = write_and_read(tmp_path / "scan.xyz", XYZ[:, :2], heights)
    np.testing.assert_array_equal(cloud.finite, np.arange(COUNT) % 10 > 0)


def test_a_sentinel_among_similar_coordinates_is_kept(tmp_path):
    assert write_and_read(tmp_path / "scan.xyz", np.rint(XYZ - XYZ.min(axis=0)) - 9999).finite.all()


def test_labels_are_read_from_a_separate_file(tmp_path):
    np.savetxt(tmp_path / "station.labels", CLASS_CODES, "%d")
    cloud = write_and_read(tmp_path / "station.txt", XYZ, INTENSITY % 5)
    np.testing.assert_array_equal(cloud.labels(), CLASS_CODES)
    np.testing.assert_array_equal(cloud.channel("intensity"), INTENSITY % 5)
    with pytest.raises(InputError, match=r"has 290 points, but .*station\.labels has 300 labels"):
        write_and_read(tmp_path / "station.txt", XYZ[:290])


@pytest.mark.parametrize("missing", ["NA", "NaN", "nan", "-1"])
def test_missing_label_has_the_same_spellings_in_each_format(tmp_path, missing):
    names = ["tree", missing, "roof"]
    np.savez(tmp_path / "scan.npz", xyz=XYZ[:3], label=names)
    (tmp_path / "scan.csv").write_text("x,y,z,label\n" + "".join(f"1,2,3,{n}\n" for n in names))
    for stem, cells in {"names": names, "codes": ["1", missing, "0"]}.items():
        np.save(tmp_path / stem, XYZ[:3])
        (tmp_path / f"{stem}.labels").write_text("\n".join(cells))
    for name in ("scan.npz", "scan.csv", "names.npy", "codes.npy"):
        cloud = read_cloud(tmp_path / name)
        assert cloud.labels().tolist() == [1, -1, 0]
        assert cloud.list_label_names() == (None if name == "codes.npy" else ["roof", "tree"])


def test_a_semantic_kitti_sequence(tmp_path):
    scan, labels = tmp_path / "velodyne/000000.bin", tmp_path / "labels/000000.label"
    for path in (scan, labels, tmp_path / "poses.txt"):
        path.parent.mkdir(exist_ok=True)
        path.touch()
    np.column_stack([LOCAL, INTENSITY / 4000]).astype("<f4").tofile(scan)
    np.column_stack([CLASS_CODES, INTENSITY]).astype("<u2").tofile(labels)  # class and instance
    assert list_scan_files(*require_cloud_files(tmp_path)) == [scan, labels]
    np.testing.assert_array_equal(read_cloud(scan).labels(), CLASS_CODES)


def test_a_directory_of_arrays_is_one_scan(tmp_path):
    (scene := tmp_path / "scene_0").mkdir()
    arrays = {"coord": XYZ, "color": RGB, "segment": CLASS_CODES[:, None], "strength": INTENSITY}
    for name, values in arrays.items():
        np.save(scene / name, values)
    assert require_cloud_files(tmp_path) == [scene]
    expected = np.column_stack([RGB, INTENSITY, CLASS_CODES])
    np.testing.assert_array_equal(
        read_cloud(scene).stack_channels([*COLORS, "intensity", "label"]), expected
    )


def test_an_array_of_another_length_is_rejected(tmp_path):
    np.savez(tmp_path / "scan.npz", xyz=XYZ, labels=CLASS_CODES[:290])
    with pytest.raises(InputError, match="has 300 points, but 290 labels"):
        read_cloud(tmp_path / "scan.npz")


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("X (ft),Y (ft),Z (ft)", [30.48, 30.48, 30.48]),
        ("x [mm],y [mm],z [mm]", [0.1, 0.1, 0.1]),
        ("X (US survey feet),Y (ftUS),Z (metres)", [120000 / 3937, 120000 / 3937, 100]),
        ("x (float),y (float),z (float)", [100, 100, 100]),
    ],
)
def test_header_names_the_unit(tmp_path, header, expected):
    (path := tmp_path / "scan.csv").write_text(f"{header}\n0,0,0\n100,100,100\n")
    np.testing.assert_allclose(read_cloud(path).xyz[1], expected)
    np.testing.assert_allclose(read_cloud(path, unit="m").xyz[1], 100)


@pytest.mark.parametrize("last_cell", ["TREE", "nan"])
def test_a_column_without_numbers_does_not_hide_a_leading_id(tmp_path, last_cell):
    path, row_format = tmp_path / "survey.csv", f"%d,%.3f,%.3f,%.3f,{last_cell}"
    np.savetxt(path, np.column_stack([np.arange(COUNT), XYZ]), row_format)
    with pytest.raises(InputError, match=r"first column .* columns="):
        read_cloud(path)
    np.testing.assert_array_equal(read_cloud(path, columns="id,x,y,z,code").xyz, XYZ)


def test_normals_before_class_names_are_not_colors(tmp_path):
    np.savetxt(path := tmp_path / "scan.txt", XYZ, "%.3f %.3f %.3f 0 -0.6 0.8 roof")
    cloud = read_cloud(path)
    assert cloud.channel_names == ("normal_x", "normal_y", "normal_z")
    assert cloud.list_label_names() == ["roof"]
