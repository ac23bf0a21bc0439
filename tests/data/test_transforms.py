import numpy as np
import pytest

from octant_cnn.data.transforms import augment_positions, drop_points, sample_yaw_matrices
from octant_cnn.metadata import AugmentationConfig


def test_yaw_rotations_keep_the_up_axis_and_all_lengths():
    rng, augment = np.random.default_rng(0), AugmentationConfig(turn="any")
    xyz = rng.normal(size=(200, 5, 3)).astype(np.float32)
    rotated = augment_positions(augment, xyz, sample_yaw_matrices(augment, 200, rng), rng)
    assert rotated[..., 2] == pytest.approx(xyz[..., 2])
    rotation = (rotated[..., 0] + 1j * rotated[..., 1]) / (xyz[..., 0] + 1j * xyz[..., 1])
    assert np.abs(rotation) == pytest.approx(1, abs=1e-4)
    assert abs(rotation.mean()) < 0.2


def test_dropped_points_are_replaced_from_their_own_crop():
    crop_indices = np.repeat([0, 1], [30, 70])[None]
    xyz = np.random.default_rng(0).random((1, 100, 3)) + 10 * crop_indices[..., None]
    batch = {"xyz": xyz, "label": crop_indices, "sizes": np.array([30, 70])}
    dropped = drop_points(AugmentationConfig(point_dropout=0.9), batch, np.random.default_rng(0))
    assert len(np.unique(dropped["xyz"][0], axis=0)) < 100
    np.testing.assert_array_equal(dropped["xyz"][..., 0] // 10, crop_indices)


def test_scaled_and_rotated_box_keeps_its_right_angles():
    rng = np.random.default_rng(0)
    augment = AugmentationConfig(turn="any", scale=(0.5, 2), scale_axes_apart=True)
    edges = augment_positions(
        augment, np.tile(np.eye(3), (50, 1, 1)), sample_yaw_matrices(augment, 50, rng), rng
    )
    products = edges @ edges.transpose(0, 2, 1)
    assert products * (1 - np.eye(3)) == pytest.approx(0, abs=1e-5)
    assert np.abs(products[:, 0, 0] - products[:, 1, 1]).mean() > 0.5
