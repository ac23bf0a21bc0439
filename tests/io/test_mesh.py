import numpy as np
import pytest

from octant_cnn.errors import InputError
from octant_cnn.io.mesh import sample_off
from tests.data.layouts import format_off_box

BOX = format_off_box((1, 2, 4))


def write_and_sample(tmp_path, text, point_count=256):
    path = tmp_path / "box.off"
    path.write_bytes(text.encode())
    return sample_off(path, point_count)


def test_points_fall_on_the_faces_in_proportion_to_their_area(tmp_path):
    xyz = write_and_sample(tmp_path, BOX, point_count=8000)
    on_face = np.isclose(xyz, 0) | np.isclose(xyz, (1, 2, 4))
    assert on_face.any(axis=1).all()
    np.testing.assert_allclose(on_face[:4000].mean(axis=0), np.array([8, 4, 2]) / 14, atol=0.03)


@pytest.mark.parametrize(
    "text",
    [
        format_off_box((1, 2, 4), header="OFF"),
        format_off_box((1, 2, 4), header="# a box\nOFF\n# counts\n\n"),
        BOX.replace("\n", "\r\n"),
        "\ufeff" + BOX.rstrip(),
    ],
    ids=["joined header", "comments", "crlf", "bom"],
)
def test_off_syntax_variants_give_the_same_points(tmp_path, text):
    np.testing.assert_array_equal(write_and_sample(tmp_path, text), write_and_sample(tmp_path, BOX))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ply\n", "is not an OFF mesh"),
        ("\n".join(BOX.splitlines()[:-2]), "is truncated, with 18 of 20"),
        (BOX[:-3], "is truncated within its last face"),
        (BOX.replace("1.0 2.0 4.0", "1.0 nan 4.0"), "NaN or infinite coordinates in vertex 7"),
        (BOX.replace("3 0 1 3", "3 0 1 99"), "is not a valid OFF mesh"),
        (format_off_box((1, 0, 0)), "has faces, but none with an area"),
        ("OFF\n1 0 0\n0 0 0\n", "has no faces"),
    ],
    ids=["other format", "truncated", "partial line", "nan", "index", "no area", "no faces"],
)
def test_invalid_mesh_error_names_file_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"box\.off: {cause}"):
        write_and_sample(tmp_path, text)


def test_real_meshes(real_data):
    clouds = {path.stem: sample_off(path, 64) for path in (real_data / "formats/off").iterdir()}
    np.testing.assert_array_equal(clouds["bathtub_0002"], clouds["bathtub_0002_joined_header"])
