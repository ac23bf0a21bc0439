"""3D boxes for the frustums of a frame."""

import numpy as np
import torch
from torch import nn

from octant_cnn.inference.forward import get_batch_size, run_network
from octant_cnn.io.kitti.objects import Objects
from octant_cnn.models.box_coding import compute_box_confidence, decode_best_boxes
from octant_cnn.preprocessing.center_view import build_frustum_batch, to_results
from octant_cnn.preprocessing.frustums import Frustums


def detect_boxes(
    network: nn.Module, frustums: Frustums, indices: np.ndarray, point_count: int
) -> Objects:
    """One object for each of the frustums at `indices`, sampled to `point_count` points.

    Its score is that of its 2D detection, or the network's confidence if the 2D box is a label.
    """
    results = [Objects.from_rows()]
    for start in range(0, len(indices), get_batch_size(point_count)):
        batch_indices = indices[start : start + get_batch_size(point_count)]
        batch = build_frustum_batch(frustums, batch_indices, point_count)
        xyz, features = np.split(batch["points"], [3], axis=2)
        outputs = run_network(network, xyz=xyz, features=features, category=batch["class_index"])
        center, size, heading = map(_to_numpy, decode_best_boxes(outputs.first_center, outputs.box))
        score = (
            None
            if frustums.mask is None
            else _to_numpy(compute_box_confidence(outputs.mask_logits, outputs.box))
        )
        results.append(to_results(frustums, batch_indices, center, size, heading, score))
    return Objects.join(results)


def _to_numpy(tensor: torch.Tensor) -> np.ndarray:
    return tensor.float().cpu().numpy()
