"""Rotating a shape about the z axis to a canonical yaw that depends only on the shape."""

import math

import torch
from torch import Tensor

_STEPS_PER_QUADRANT = 45  # candidate yaws in 90 degrees
_TRIGONOMETRY_SCALE = 2**16  # sines and cosines are rounded, to be equal on every runtime
_SKEW_WEIGHT = 0.5


def _rotate_about_z(xyz: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    x, y, z = xyz.unbind(2)
    return torch.stack([x * cos + y * sin, y * cos - x * sin, z], dim=2)


def canonicalize_yaw(xyz: Tensor) -> Tensor:
    """Rotate each cloud of (B, N, 3) so that, within a degree, its input yaw has no effect.

    The minimum-perimeter bounding rectangle in x and y becomes axis-aligned. Of the four such yaws,
    the result maximises the correlation of y with z plus the weighted skewness of y, which puts a
    chair's back towards +y.
    """
    angles = torch.arange(4 * _STEPS_PER_QUADRANT, device=xyz.device) * (
        math.pi / 2 / _STEPS_PER_QUADRANT
    )
    directions = (
        torch.stack([angles.cos(), angles.sin()]) * _TRIGONOMETRY_SCALE
    ).round() / _TRIGONOMETRY_SCALE
    cos, sin = directions = directions.to(xyz.dtype)
    points = xyz.detach()
    with torch.autocast(xyz.device.type, enabled=False):
        projections = points[..., :2] @ directions[:, : 2 * _STEPS_PER_QUADRANT]
    extents = projections.amax(dim=1) - projections.amin(dim=1)
    aligned_step = (extents[:, :_STEPS_PER_QUADRANT] + extents[:, _STEPS_PER_QUADRANT:]).argmin(
        dim=1, keepdim=True
    )

    centered = _rotate_about_z(
        points - points.mean(dim=1, keepdim=True), cos[aligned_step], sin[aligned_step]
    )
    standardized = centered / (centered.square().mean(dim=1, keepdim=True).sqrt() + 1e-6)
    horizontal, height = standardized[..., :2], standardized[..., 2:]
    asymmetry = (horizontal * (height + _SKEW_WEIGHT * horizontal * horizontal)).mean(dim=1)
    quadrant = torch.cat([asymmetry, -asymmetry], dim=1).argmax(dim=1, keepdim=True)
    yaw_step = (aligned_step + (quadrant + 3) * _STEPS_PER_QUADRANT) % (4 * _STEPS_PER_QUADRANT)
    return _rotate_about_z(xyz, cos[yaw_step], sin[yaw_step])
