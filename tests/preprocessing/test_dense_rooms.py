import numpy as np
import pytest
import torch

from octant_cnn.inference.scenes import label_scene
from octant_cnn.metadata import PartitionConfig, Preprocessing
from octant_cnn.preprocessing.scene import Scene


class HeightNetwork(torch.nn.Linear):
    """Labels the points above 0.5 m as 1, and counts the points that it sees."""

    point_count = 0

    def forward(self, xyz, features):
        self.point_count += xyz.shape[:2].numel()
        return torch.stack([0.5 - xyz[..., 2], xyz[..., 2] - 0.5], dim=2)


@pytest.mark.parametrize(("max_density", "expected_count"), [(None, 40_000), (1000, 4000)])
def test_dense_room_is_subsampled_and_every_point_gets_a_label(max_density, expected_count):
    labels = np.arange(40_000) // 20_000  # in the order of the classes, as in S3DIS
    xyz = np.column_stack([np.random.default_rng(0).random((40_000, 2)) * 2, labels])
    room, _ = Scene.from_points("room", xyz, np.zeros((40_000, 3), np.uint8), labels)
    blocks = PartitionConfig(kind="columns", size=1, usual_points=10**6, most_points=10**6)
    network = HeightNetwork(1, 1)
    preprocessing = Preprocessing(points=64, blocking=blocks, max_density=max_density)
    np.testing.assert_array_equal(label_scene(network, room, preprocessing).argmax(1), room.labels)
    assert network.point_count == pytest.approx(expected_count, rel=0.1)
