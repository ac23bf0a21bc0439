import math

import numpy as np
import pytest
import torch

from octant_cnn.models.box_coding import (
    Boxes,
    compute_box_confidence,
    compute_corners,
    decode_best_boxes,
    decode_boxes,
    encode_boxes,
)


def test_headings_take_the_nearest_bin():
    degrees = torch.tensor([0.0, 14, 16, -14, -16, 350, 180, -180, 734])
    boxes = Boxes(torch.zeros(9, 3), torch.ones(9, 3), degrees.deg2rad())
    code = encode_boxes(boxes, torch.zeros(9, dtype=torch.long))
    assert code.heading_bin.tolist() == [0, 0, 1, 0, 11, 0, 6, 6, 0]
    residual_degrees = [0, 14, -14, -14, 14, -10, 0, 0, 14]
    np.testing.assert_allclose(code.heading_residual * 15, residual_degrees, atol=1e-3)
    np.testing.assert_allclose((decode_boxes(code).heading - boxes.heading).cos(), 1, atol=1e-6)


def test_the_59_outputs_are_read_in_order():
    outputs = torch.zeros(1, 59)
    outputs[0, :3] = torch.tensor([0.1, 0.2, 0.3])
    outputs[0, 3 + 4], outputs[0, 15 + 4] = 1, -0.5
    outputs[0, 27 + 5] = 1
    outputs[0, 35 + 15 : 35 + 18] = torch.tensor([1, 0, -0.5])
    center, size, heading = decode_best_boxes(torch.tensor([[1.0, 2, 30]]), outputs)
    np.testing.assert_allclose(center, [[1.1, 2.2, 30.3]], rtol=1e-6)
    np.testing.assert_allclose(size, [[2 * 1.76282397, 0.59706367, 1.73698127 / 2]], rtol=1e-6)
    assert math.degrees(heading) == pytest.approx(120 - 7.5)


def test_corners_follow_kittis_rotation_convention():
    box = Boxes(torch.tensor([[1.0, 0, 9]]), torch.tensor([[10.0, 5, 2]]), torch.tensor([0.6435]))
    footprint = [(6.5, 8), (-1.5, 14), (-4.5, 10), (3.5, 4)]  # cos = 0.8, sin = 0.6
    expected = [(x, y, z) for y in (1, -1) for x, z in footprint]
    np.testing.assert_allclose(compute_corners(box)[0], expected, atol=1e-4)


def test_confidence_sums_three_logs_and_handles_an_empty_mask():
    foreground = torch.tensor([[0.9, 0.7, 0.2], [0.1, 0.3, 0.2]])
    mask_logits = torch.stack([1 - foreground, foreground], dim=-1).log()
    expected = np.log([0.8 / 12 / 8, 0.3 / 12 / 8])
    np.testing.assert_allclose(
        compute_box_confidence(mask_logits, torch.zeros(2, 59)), expected, rtol=1e-5
    )
