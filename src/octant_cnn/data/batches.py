"""The dictionaries that the loaders give. B is the batch size, and N the number of points.

Where a split is sharded among processes, a process whose shard is exhausted gets `{}`.
"""

from typing import NotRequired, TypedDict

from torch import Tensor

from octant_cnn.io.clouds import Cloud
from octant_cnn.io.kitti.directories import KittiDirectory
from octant_cnn.io.kitti.objects import Objects
from octant_cnn.preprocessing.frustums import Frustums
from octant_cnn.preprocessing.scene import Scene


class ShapeBatch(TypedDict):
    """Evaluation gives whole shapes: in lists if their sizes differ, and otherwise stacked."""

    xyz: Tensor | list[Tensor]  # (B, N, 3) float32, z up and in the unit sphere
    label: Tensor | list[Tensor]  # int64; (B,) classes, or (B, N) parts
    features: NotRequired[Tensor | list[Tensor]]  # (B, N, channels) float32
    category: NotRequired[Tensor]  # (B,) int64, for part segmentation


class SceneBatch(TypedDict):
    """Training gives blocks or tiles. Evaluation gives one whole `scene` or `cloud` a batch.

    For the octant U-Net, training gives crops, which are concatenated so that B is 1.
    """

    xyz: NotRequired[Tensor]  # (B, N, 3) float32
    features: NotRequired[Tensor]  # (B, N, feature_count) float32
    label: Tensor  # (B, N), or (N,) for a whole scene or cloud, with -1 for unlabelled points
    weight: NotRequired[Tensor]  # (B, N) float32, of each point in the loss
    sizes: NotRequired[Tensor]  # (crops,) int64, the point count of each crop
    allowed: NotRequired[Tensor]  # (..., classes) bool, if a label may stand for several classes
    scene: NotRequired[Scene]
    cloud: NotRequired[Cloud]


class FrustumBatch(TypedDict, total=False):
    """Training gives frustums in their centre view. Evaluation gives whole frames."""

    points: Tensor  # (B, N, 4) float32: x, y, z and the reflectance
    class_index: Tensor  # (B,) int64
    mask: Tensor  # (B, N) int64, 1 inside the box
    center: Tensor  # (B, 3)
    size: Tensor  # (B, 3)
    heading: Tensor  # (B,)
    template: Tensor  # (B,) int64

    frustums: Frustums  # of the whole split; outside the test split, its `objects` are the labels
    frame_indices: list[int]  # into `frustums.frames`
    label: list[Objects]  # in the test split, each frame's label file
    directory: KittiDirectory
