"""PCD files in PCL's layouts, built byte by byte."""

import struct

import lzf
import numpy as np
import pytest
from pypcd4 import PointCloud

from octant_cnn.errors import InputError
from octant_cnn.io.clouds import read_cloud, write_labelled

XYZ = np.array([[0, 0, 0], [1, 2, 3], [0, 0, 4], [5, 6, 7]], "<f4")
PAIRS = np.arange(8, dtype="<u2").reshape(4, 2)
LABEL = np.array([-1, 2, 2, 6])
FIELDS = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\n"
GRID = "WIDTH 4\nHEIGHT 1\nPOINTS 4\n"


def write_and_read(tmp_path, header, data):
    (tmp_path / "scan.pcd").write_bytes(header.encode() + data)
    return read_cloud(tmp_path / "scan.pcd")


@pytest.mark.parametrize(
    "header",
    [
        f"VERSION .5\n{FIELDS}{GRID}",
        f"{FIELDS}WIDTH 4\n",
        f"FIELDS x _ y z\nSIZE 4 1 4 4\nTYPE F U F F\nCOUNT 1 0 1 1\n{GRID}",
    ],
)
def test_incomplete_headers_and_unsigned_labels(tmp_path, header):
    cloud = write_and_read(tmp_path, header + "DATA binary\n", XYZ.tobytes())
    np.testing.assert_array_equal(cloud.xyz, XYZ)
    write_labelled(cloud, target := tmp_path / "out.pcd", LABEL, np.ones(4))
    stored = PointCloud.from_path(target).pc_data["label"]
    assert (stored.dtype, stored.tolist()) == (np.uint32, [2**32 - 1, 2, 2, 6])
    np.testing.assert_array_equal(read_cloud(target).labels(), LABEL)


def test_height_above_ground_is_declared_in_the_header(tmp_path):
    cloud = write_and_read(tmp_path, f"{FIELDS}{GRID}DATA binary\n", XYZ.tobytes())
    target = tmp_path / "out.pcd"
    write_labelled(cloud, target, LABEL, np.ones(4), height_above_ground=XYZ[:, 2])
    stored = PointCloud.from_path(target).pc_data
    np.testing.assert_array_equal(stored["height_above_ground"], XYZ[:, 2])


def test_compressed_fields_keep_their_elements_together(tmp_path):
    header = f"FIELDS x y z _ pair\nSIZE 4 4 4 1 2\nTYPE F F F U U\nCOUNT 1 1 1 4 2\n{GRID}"
    content = XYZ.T.tobytes() + PAIRS.tobytes()  # PCL stores no padding
    packed = lzf.compress(content, 200)
    data = struct.pack("<II", len(packed), len(content)) + packed
    cloud = write_and_read(tmp_path, header + "DATA binary_compressed\n", data)
    np.testing.assert_array_equal(cloud.stack_channels(cloud.channel_names), PAIRS)
    write_labelled(cloud, tmp_path / "out.pcd", LABEL, np.ones(4))
    data = (tmp_path / "out.pcd").read_bytes().partition(b"binary_compressed\n")[2]
    expected = content + LABEL.astype("<u4").tobytes() + np.ones(4, "<f4").tobytes()
    assert lzf.decompress(data[8:], 1000) == expected


def test_the_origin_is_a_missing_return_only_in_a_grid(tmp_path):
    assert write_and_read(tmp_path, f"{FIELDS}{GRID}DATA binary\n", XYZ.tobytes()).finite.all()
    cloud = write_and_read(tmp_path, f"{FIELDS}WIDTH 2\nHEIGHT 2\nDATA binary\n", XYZ.tobytes())
    assert cloud.finite.tolist() == [False, True, True, True]


def test_more_rows_than_declared_are_rejected(tmp_path):
    with pytest.raises(InputError, match="declares 4 points, but the file holds 5"):
        write_and_read(tmp_path, f"{FIELDS}{GRID}DATA ascii\n", b"1 2 3\n" * 5)
