import numpy as np
import pytest
import trimesh

from octant_cnn.io.clouds.reading import build_array_cloud
from octant_cnn.preprocessing.shapes import to_classified_shape, to_segmented_shape
from tests.cli.test_packaged_model import MESHES


def to_cloud(xyz):
    return build_array_cloud(xyz, ["x", "y", "z"], up=None, unit="m")


def sample_mesh(name, point_count):
    return np.array(trimesh.sample.sample_surface(MESHES[name], point_count, seed=0)[0])


@pytest.mark.parametrize("name", MESHES)
@pytest.mark.parametrize("point_count", [3, 60, 1024, 8000])
def test_clean_shape_keeps_every_point(name, point_count):
    cloud = to_cloud(sample_mesh(name, point_count))
    np.testing.assert_array_equal(to_classified_shape(cloud, []), to_segmented_shape(cloud, [])[0])


@pytest.mark.parametrize("point_count", [1000, 30_000])
@pytest.mark.parametrize("kind", ["single", "scattered", "group", "map origin"])
def test_stray_points_leave_the_shape_as_it_was(point_count, kind):
    rng, xyz = np.random.default_rng(0), sample_mesh("chair", point_count)
    strays = {
        "single": [[2, 0, 0]],
        "scattered": rng.uniform(-4, 4, (point_count // 100, 3)),
        "group": rng.normal(2, 0.01, (point_count // 100, 3)),
        "map origin": [[-500_000, -6_000_000, 0]],
    }[kind]
    actual = to_classified_shape(to_cloud(np.vstack([xyz, strays])), [])
    expected = to_classified_shape(to_cloud(xyz), [])
    assert len(actual) == pytest.approx(len(expected), rel=0.005)
    assert actual.std(axis=0) == pytest.approx(expected.std(axis=0), rel=0.03)
