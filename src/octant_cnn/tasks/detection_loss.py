"""The loss of Frustum PointNets."""

import math
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from octant_cnn.models.box_coding import (
    Boxes,
    compute_corners,
    decode_boxes,
    encode_boxes,
    split_outputs,
)

WEIGHTS = {
    "mask": 1.0,
    "heading_bin": 1.0,
    "size_template": 1.0,
    "center": 1.0,
    "first_center": 1.0,
    "heading_residual": 20.0,
    "size_residual": 20.0,
    "corners": 10.0,
}


def compute_loss_terms(
    mask_logits: Tensor, first_center: Tensor, outputs: Tensor, batch: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Each term of WEIGHTS as an unweighted mean.

    Takes (B, N, 2) mask logits, (B, 3) first centres, (B, 59) outputs and a labelled batch.
    """
    truth = Boxes(batch["center"], batch["size"], batch["heading"])
    target = encode_boxes(truth, batch["template"])
    parts = split_outputs(outputs)
    code = parts.select_code(first_center, target.heading_bin, target.template)
    return {
        "mask": F.cross_entropy(mask_logits.flatten(0, 1), batch["mask"].flatten()),
        "heading_bin": F.cross_entropy(parts.heading_logits, target.heading_bin),
        "size_template": F.cross_entropy(parts.size_logits, target.template),
        "center": _huber_of_length(code.center - truth.center, 2.0).mean(),
        "first_center": _huber_of_length(first_center - truth.center, 1.0).mean(),
        "heading_residual": F.huber_loss(code.heading_residual, target.heading_residual),
        "size_residual": _huber_of_length(code.size_residual - target.size_residual, 1.0).mean(),
        "corners": _corner_loss(decode_boxes(code), truth),
    }


def sum_loss_terms(terms: Mapping[str, Tensor]) -> Tensor:
    return torch.stack([weight * terms[name] for name, weight in WEIGHTS.items()]).sum()


def _corner_loss(predicted: Boxes, truth: Boxes) -> Tensor:
    """A box turned by pi fills the same space, so the nearer of the two is the target.

    The original chooses for each corner, which can pull a box's corners toward both.
    """
    candidates = [
        compute_corners(truth),
        compute_corners(truth._replace(heading=truth.heading + math.pi)),
    ]
    errors = compute_corners(predicted) - torch.stack(candidates)
    return _huber_of_length(errors, 1.0).mean(dim=-1).amin(dim=0).mean()


def _huber_of_length(error: Tensor, knee: float) -> Tensor:
    """Huber of the length of (..., 3) errors. No root is taken near 0, where it has no slope."""
    squared = error.square().sum(dim=-1)
    length = squared.clamp_min(knee**2).sqrt()
    return torch.where(squared <= knee**2, squared / 2, knee * (length - knee / 2))
