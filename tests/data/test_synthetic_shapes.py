import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier

from octant_cnn.data.synthetic.shapes import generate_shapes
from octant_cnn.data.synthetic.surfaces import Box, Cone
from octant_cnn.errors import InputError

POINTS = 512


@pytest.fixture(scope="module")
def dataset():
    return generate_shapes(train=800, test=400, point_count=POINTS, seed=0)


def test_shapes_fill_the_unit_sphere_in_random_order(dataset):
    clouds = dataset.test.xyz.reshape(400, POINTS, 3)
    np.testing.assert_allclose(np.linalg.norm(clouds, axis=2).max(axis=1), 1, rtol=1e-6)
    # Any leading share of the points must stand for the whole shape.
    assert np.abs(clouds[:, :128].mean(axis=1)).max() < 0.25
    assert np.bincount(dataset.test.category).tolist() == [50] * len(dataset.category_names)


def test_each_category_has_its_own_parts_and_an_optional_one(dataset):
    numbers = [part for parts in dataset.category_parts for part in parts]
    assert numbers == list(range(len(set(dataset.part_names))))
    labels = dataset.train.parts.reshape(800, POINTS)
    for category, parts in enumerate(dataset.category_parts):
        own = labels[dataset.train.category == category]
        assert np.unique(own).tolist() == parts
        assert 0.2 < min((own == part).any(axis=1).mean() for part in parts) < 0.8


def test_part_labels_follow_their_points(dataset):
    def height(part):
        return dataset.train.xyz[dataset.train.parts == dataset.part_names.index(part), 2].mean()

    assert height("chair leg") + 0.2 < height("chair seat") < height("chair back") - 0.2


def test_classes_are_learnable_but_not_trivial(dataset):
    def features(shapes):
        clouds = shapes.xyz.reshape(len(shapes), POINTS, 3)
        return np.hstack(np.quantile(clouds, [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1], axis=1))

    trees = ExtraTreesClassifier(30, random_state=0)
    trees.fit(features(dataset.train), dataset.train.category)
    assert 0.8 < trees.score(features(dataset.test), dataset.test.category) < 0.98


def test_test_shapes_depend_only_on_the_seed():
    first = generate_shapes(train=8, test=8, point_count=32, seed=0)
    np.testing.assert_array_equal(generate_shapes(16, 8, 32, seed=0).test.xyz, first.test.xyz)
    assert not np.allclose(generate_shapes(8, 8, 32, seed=1).test.xyz, first.test.xyz)
    assert not np.allclose(first.train.xyz, first.test.xyz)


def test_zero_shape_count_is_rejected():
    with pytest.raises(InputError, match="at least 1"):
        generate_shapes(train=0, test=8, point_count=32, seed=0)


def test_surfaces_are_sampled_by_area():
    rng = np.random.default_rng(0)
    on_face = np.abs(Box((0, 0, 0), (1, 2, 4)).sample(20_000, rng)) == (0.5, 1, 2)
    np.testing.assert_allclose(on_face.mean(axis=0), np.array([8, 4, 2]) / 14, atol=0.015)
    x, y, z = Cone((2, 0, 0), 4, 0, 3, axis=0).sample(20_000, rng).T
    np.testing.assert_allclose(np.hypot(y, z), x * 3 / 4, atol=1e-12)
    assert np.mean(x < 2) == pytest.approx(1 / 4, abs=0.015)
