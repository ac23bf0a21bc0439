"""How the 59 outputs of the box network encode a box in a frustum's centre view."""

import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from octant_cnn.io.kitti.geometry import UNIT_CORNERS
from octant_cnn.io.kitti.objects import TYPES

HEADING_BIN_COUNT = 12
BIN_WIDTH = 2 * math.pi / HEADING_BIN_COUNT

# KITTI's mean l, w, h of each type, as Frustum PointNets uses them.
TEMPLATES = {
    "Car": (3.88311640418, 1.62856739989, 1.52563191462),
    "Van": (5.06763659, 1.9007158, 2.20532825),
    "Truck": (10.13586957, 2.58549199, 3.2520595),
    "Pedestrian": (0.84422524, 0.66068622, 1.76255119),
    "Person_sitting": (0.80057803, 0.5983815, 1.27450867),
    "Cyclist": (1.76282397, 0.59706367, 1.73698127),
    "Tram": (16.17150617, 2.53246914, 3.53079012),
    "Misc": (3.64300781, 1.54298177, 1.92320313),
}
_OUTPUT_WIDTHS = [3, HEADING_BIN_COUNT, HEADING_BIN_COUNT, len(TYPES), 3 * len(TYPES)]
BOX_OUTPUT_COUNT = sum(_OUTPUT_WIDTHS)
_CONSTANTS = {"sizes": [TEMPLATES[name] for name in TYPES], "corners": UNIT_CORNERS.tolist()}


class Boxes(NamedTuple):
    center: Tensor  # (B, 3), the middle of the volume
    size: Tensor  # (B, 3): l, w, h
    heading: Tensor  # (B,)


class BoxCode(NamedTuple):
    center: Tensor  # (B, 3)
    heading_bin: Tensor  # (B,) int64
    heading_residual: Tensor  # (B,), in half bins
    template: Tensor  # (B,) int64, into TYPES
    size_residual: Tensor  # (B, 3), in units of the template's l, w, h


class BoxOutputs(NamedTuple):
    offset: Tensor  # (B, 3), from the first centre
    heading_logits: Tensor  # (B, 12)
    heading_residuals: Tensor  # (B, 12)
    size_logits: Tensor  # (B, 8)
    size_residuals: Tensor  # (B, 8, 3)

    def select_code(self, first_center: Tensor, heading_bin: Tensor, template: Tensor) -> BoxCode:
        """The predicted code for a given heading bin and template, each (B,)."""
        batch_indices = torch.arange(len(template), device=template.device)
        return BoxCode(
            first_center + self.offset,
            heading_bin,
            self.heading_residuals[batch_indices, heading_bin],
            template,
            self.size_residuals[batch_indices, template],
        )


def split_outputs(outputs: Tensor) -> BoxOutputs:
    """Split (B, 59) outputs, in at least float32: bfloat16 has 25 cm steps at 40 m."""
    outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
    offset, heading_logits, headings, size_logits, sizes = outputs.split(_OUTPUT_WIDTHS, dim=1)
    return BoxOutputs(offset, heading_logits, headings, size_logits, sizes.unflatten(1, (-1, 3)))


def encode_boxes(boxes: Boxes, template: Tensor) -> BoxCode:
    """Encode boxes by their nearest heading bin and their given (B,) template."""
    nearest_bin = torch.floor(boxes.heading / BIN_WIDTH + 0.5)
    return BoxCode(
        boxes.center,
        nearest_bin.long() % HEADING_BIN_COUNT,
        2 * (boxes.heading / BIN_WIDTH - nearest_bin),
        template,
        boxes.size / _get_constant("sizes", boxes.size)[template] - 1,
    )


def decode_boxes(code: BoxCode) -> Boxes:
    """The inverse of `encode_boxes`, with the heading modulo 2 pi."""
    return Boxes(
        code.center,
        _get_constant("sizes", code.size_residual)[code.template] * (1 + code.size_residual),
        (code.heading_bin + code.heading_residual / 2) * BIN_WIDTH,
    )


def decode_best_boxes(first_center: Tensor, outputs: Tensor) -> Boxes:
    """Decode (B, 59) outputs around (B, 3) first centres, with the likeliest bin and template."""
    parts = split_outputs(outputs)
    heading_bin, template = parts.heading_logits.argmax(dim=1), parts.size_logits.argmax(dim=1)
    return decode_boxes(parts.select_code(first_center, heading_bin, template))


def compute_box_confidence(mask_logits: Tensor, outputs: Tensor) -> Tensor:
    """(B,) scores for boxes without a 2D score, from (B, N, 2) logits and (B, 59) outputs.

    The sum of the logs of three probabilities: the mean of the points in the predicted mask, the
    best bin's and the best template's. An empty mask uses its likeliest point, not 0 / 0.
    """
    foreground = mask_logits.float().softmax(dim=-1)[..., 1]
    inside = mask_logits[..., 1] > mask_logits[..., 0]
    mean = (foreground * inside).sum(dim=1) / inside.sum(dim=1).clamp_min(1)
    mask = torch.where(inside.any(dim=1), mean, foreground.amax(dim=1))
    parts = split_outputs(outputs)
    return (
        mask.clamp_min(torch.finfo(mask.dtype).tiny).log()
        + parts.heading_logits.log_softmax(dim=1).amax(dim=1)
        + parts.size_logits.log_softmax(dim=1).amax(dim=1)
    )


def compute_corners(boxes: Boxes) -> Tensor:
    """(B, 8, 3) corners. The first four are the bottom face, in order."""
    along, down, across = _get_constant("corners", boxes.size).T
    length, width, height = boxes.size[..., None].unbind(dim=1)
    along, down, across = along * length, (down + 0.5) * height, across * width
    cos, sin = boxes.heading.cos()[:, None], boxes.heading.sin()[:, None]
    rotated = [along * cos + across * sin, down, across * cos - along * sin]
    return boxes.center[:, None] + torch.stack(rotated, dim=-1)


def _get_constant(name: str, reference: Tensor) -> Tensor:
    if torch.compiler.is_compiling():
        return reference.new_tensor(_CONSTANTS[name])
    return _copy_constant_to_device(name, reference.dtype, reference.device)


@cache
def _copy_constant_to_device(name: str, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A copy at every step would make the host wait for the device."""
    with torch.inference_mode(False):  # so that training can use what evaluation has cached
        return torch.tensor(_CONSTANTS[name], dtype=dtype, device=device)
