import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from octant_cnn.nn.yaw import canonicalize_yaw


def create_chair():
    """A seat with its back towards +y."""
    rng = np.random.default_rng(0)
    seat = rng.uniform([-0.4, -0.5, 0], [0.4, 0.5, 0.05], (400, 3))
    back = rng.uniform([-0.4, 0.45, 0], [0.4, 0.5, 0.8], (300, 3))
    corners = [[x, y, 0] for x in (-0.4, 0.4) for y in (-0.5, 0.5)]
    return np.concatenate([seat, back, corners])


def test_every_yaw_gives_the_same_canonical_pose():
    degrees = np.random.default_rng(1).uniform(0, 360, 40)
    rotated = [
        Rotation.from_euler("z", angle, degrees=True).apply(create_chair()) for angle in degrees
    ]
    canonical = canonicalize_yaw(torch.tensor(np.stack(rotated), dtype=torch.float32))
    # A degree moves the farthest corner by 0.011.
    assert np.abs(canonical.numpy() - create_chair()).max() < 0.012


@pytest.mark.parametrize("axes", [[0, 0, 0], [1, 0, 0], [0, 0, 1], [1, 1, 0]])
def test_points_lines_and_planes_are_only_rotated(axes):
    xyz = torch.tensor(create_chair() * axes, dtype=torch.float32)[None]
    torch.testing.assert_close(
        canonicalize_yaw(xyz).norm(dim=2), xyz.norm(dim=2), atol=1e-4, rtol=0
    )
