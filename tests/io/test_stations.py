"""PTX and E57, which hold several scans, each in its scanner's frame."""

import numpy as np
import pye57
import pytest

from octant_cnn.errors import InputError
from octant_cnn.io.clouds import read_cloud

LOCAL = np.array([[1.0, 0, 0], [0, 0, 0], [0, 2, 0], [0, 0, 3]])
TRANSLATION = np.array([500_000.0, 20, 30])
# The second scan is rotated by 90 degrees about z, and shifted.
EXPECTED = np.vstack([LOCAL, np.array([[0, 1, 0], [0, 0, 0], [-2, 0, 0], [0, 0, 3]]) + TRANSLATION])
EXPECTED[[1, 5]] = np.nan


def write_ptx(path):
    lines = []
    for axes, translation in [
        (np.eye(3), np.zeros(3)),
        ([[0, 1, 0], [-1, 0, 0], [0, 0, 1]], TRANSLATION),
    ]:
        matrix = [*([*axis, 0] for axis in axes), [*translation, 1]]
        rows = [[2], [2], translation, *axes, *matrix, *([*p, 0.5, 10, 20, 30] for p in LOCAL)]
        lines += [" ".join(map(str, row)) for row in rows]
    path.write_text("\n".join(lines))


def write_e57(path):
    data = dict(zip(["cartesianX", "cartesianY", "cartesianZ"], LOCAL.T.copy(), strict=True))
    data |= {"intensity": np.full(4, 0.5, "f4"), "cartesianInvalidState": np.int8([0, 2, 0, 0])}
    for name, value in {"Red": 10, "Green": 20, "Blue": 30}.items():
        data[f"color{name}"] = np.full(4, value, "u1")
    with pye57.E57(str(path), "w") as file:
        file.write_scan_raw(data)
        file.write_scan_raw(data, rotation=np.array([1, 0, 0, 1]) / 2**0.5, translation=TRANSLATION)


@pytest.mark.parametrize(("name", "write"), [("site.ptx", write_ptx), ("site.e57", write_e57)])
def test_scans_are_registered_and_keep_their_missing_returns(tmp_path, name, write):
    write(path := tmp_path / name)
    cloud = read_cloud(path)
    np.testing.assert_allclose(cloud.xyz, EXPECTED, rtol=0, atol=1e-6)
    channels = cloud.stack_channels(["intensity", "red", "green", "blue", "scan_index"])
    assert channels[[0, 7]].tolist() == [[0.5, 10, 20, 30, 0], [0.5, 10, 20, 30, 1]]
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=f"{name}.*truncated"):
        read_cloud(path)
