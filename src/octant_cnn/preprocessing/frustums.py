"""The points behind 2D boxes, for one frame or for a whole split."""

from dataclasses import dataclass

import numpy as np

from octant_cnn.io.kitti.objects import Objects


@dataclass(frozen=True)
class Frustums:
    """Concatenated frustums, frame by frame. A frame may have none. Arrays may be memory-mapped."""

    frames: list[str]
    frame_starts: np.ndarray  # (F + 1,): frame f owns frustums frame_starts[f] to [f + 1]
    objects: Objects  # (S,): each frustum's label or detection, with the 2D box that cut it out
    view_angle: np.ndarray  # (S,)
    starts: np.ndarray  # (S + 1,): frustum s owns points starts[s] to starts[s + 1]
    points: np.ndarray  # (P, 4) float32: x, y, z in the rectified camera frame, reflectance
    mask: np.ndarray | None  # (P,) bool, inside the labelled box; None behind detections
    fingerprint: str  # of the content, whatever its path

    def __len__(self) -> int:
        return len(self.objects)

    def get_frustum_indices(self, frame_index: int) -> np.ndarray:
        """The indices of the frustums of `frames[frame_index]`."""
        return np.arange(self.frame_starts[frame_index], self.frame_starts[frame_index + 1])

    def get_point_slice(self, frustum_index: int) -> slice:
        return slice(self.starts[frustum_index], self.starts[frustum_index + 1])
