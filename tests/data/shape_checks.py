"""The comparison of loaded shapes with those that were written."""

import numpy as np


def assert_same_shapes(loaded, written):
    """The same points in the same order, moved into the unit sphere, with the same labels."""
    assert loaded.category.tolist() == [shape.category for shape in written]
    assert loaded.xyz.dtype == np.float32
    for index, shape in enumerate(written):
        centered = shape.xyz - shape.xyz.mean(axis=0)
        expected = centered / np.sqrt((centered**2).sum(axis=1).max())
        np.testing.assert_allclose(loaded.xyz[loaded.get_point_slice(index)], expected, atol=1e-5)
        if shape.parts is not None:
            np.testing.assert_array_equal(loaded.parts[loaded.get_point_slice(index)], shape.parts)
