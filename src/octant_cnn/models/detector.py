"""The three stages of Frustum PointNets (Qi et al., 2018), on any backbone."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from octant_cnn import ops
from octant_cnn.models.networks import Classifier, Segmenter


class Detection(NamedTuple):
    mask_logits: Tensor  # (B, N, 2)
    first_center: Tensor  # (B, 3)
    box: Tensor  # (B, 59), as `box_coding` reads them
    penalty: Tensor | float


def select_masked_points(xyz: Tensor, mask: Tensor, point_count: int) -> tuple[Tensor, Tensor]:
    """(B, point_count, 3) points of a (B, N) mask minus their (B, 3) mean, and that mean.

    The points are in random order, so the first ones are a random subset. Too few are repeated
    cyclically. An empty mask gives point 0 and a mean of 0.
    """
    masked_count = mask.sum(dim=1, keepdim=True).clamp(min=1)
    mean = (xyz * mask[..., None]).sum(dim=1) / masked_count
    masked_first = (~mask).to(torch.uint8).argsort(dim=1, stable=True)
    index = masked_first.gather(1, torch.arange(point_count, device=xyz.device) % masked_count)
    return ops.gather(xyz, index) - mean[:, None], mean


class FrustumDetector(nn.Module):
    """Predicts the object's points in a frustum, then its centre, and then its box.

    Args:
        mask: Segments the frustum into background and object.
        center: Regresses the offset of the centre from the mean of the object's points.
        box: Regresses the outputs that `box_coding` decodes.
        point_count: The number of object points that `center` and `box` get.
        centered: Whether `mask` gets the points relative to their median, so that it need not learn
            each shape at each distance.
    """

    def __init__(
        self, mask: Segmenter, center: Classifier, box: Classifier, point_count: int, centered: bool
    ) -> None:
        super().__init__()
        self.mask, self.center, self.box = mask, center, box
        self.point_count, self.centered = point_count, centered

    def forward(self, xyz: Tensor, features: Tensor, category: Tensor) -> Detection:
        """(B, N, 3) in the centre view, (B, N, 1) reflectance and the (B,) class of each 2D box."""
        mask_input = xyz - xyz.median(dim=1, keepdim=True).values if self.centered else xyz
        logits, mask_penalty = self.mask.forward_with_penalty(mask_input, features, category)
        points, mean = select_masked_points(xyz, logits[..., 1] > logits[..., 0], self.point_count)
        offset = self.center(points, category=category).to(xyz.dtype)
        box, box_penalty = self.box.forward_with_penalty(
            points - offset[:, None], category=category
        )
        return Detection(logits, mean + offset, box, mask_penalty + box_penalty)
