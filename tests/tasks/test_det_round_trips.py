"""With the truth in the network's place, labels must come out of the pipeline unchanged."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from octant_cnn.data.kitti.dataset import load_label_frustums
from octant_cnn.data.synthetic.kitti import generate_kitti
from octant_cnn.io.kitti.directories import KittiDirectory, read_result_directory, write_results
from octant_cnn.io.kitti.objects import CLASSES, TYPES, Objects, read_labels
from octant_cnn.metrics.kitti_ap import compute_average_precision
from octant_cnn.models.box_coding import Boxes, decode_best_boxes, encode_boxes
from octant_cnn.preprocessing.center_view import build_frustum_batch, to_label_boxes, to_results


@pytest.fixture(scope="module", params=["generated", "real"])
def folder(request):
    if request.param == "real":
        return KittiDirectory.find(request.getfixturevalue("real_data") / "kitti")
    return KittiDirectory.find(generate_kitti(12, 24, seed=0))


def through_the_outputs(center, size, heading, template):
    boxes = Boxes(*(torch.tensor(part, dtype=torch.float32) for part in (center, size, heading)))
    code = encode_boxes(boxes, torch.tensor(template))
    bins, templates = F.one_hot(code.heading_bin, 12), F.one_hot(code.template, 8)
    sizes = (templates[..., None] * code.size_residual[:, None]).flatten(1)
    offset = torch.ones_like(code.center)
    outputs = torch.hstack([offset, bins, bins * code.heading_residual[:, None], templates, sizes])
    return [part.numpy() for part in decode_best_boxes(code.center - offset, outputs)]


def assert_same_boxes(ours, theirs):
    np.testing.assert_allclose(ours[:, :6], theirs[:, :6], atol=1e-4)
    np.testing.assert_allclose(np.exp(1j * ours[:, 6]), np.exp(1j * theirs[:, 6]), atol=1e-4)


def test_encoding_and_decoding_returns_every_label(folder):
    labels = Objects.join(
        [read_labels(folder.get_label_path(frame)) for frame in folder.list_frames()]
    )
    labels = labels.select(labels.types != "DontCare")
    height, width, length, x, y, z, ry = labels.box.T
    center, size = np.stack([x, y - height / 2, z], 1), np.stack([length, width, height], 1)
    decoded = through_the_outputs(center, size, ry, [TYPES.index(name) for name in labels.types])
    assert len(labels) > 150
    assert_same_boxes(to_label_boxes(*decoded), labels.box)


def test_true_boxes_score_as_their_labels_do(folder, tmp_path):
    frustums = load_label_frustums(folder, folder.list_frames())
    labels = [read_labels(folder.get_label_path(frame)) for frame in frustums.frames]
    copied = []
    for number, (frame, truth) in enumerate(zip(frustums.frames, labels, strict=True)):
        indices = frustums.get_frustum_indices(number)
        batch = build_frustum_batch(frustums, indices, 4)
        boxes = through_the_outputs(
            *(batch[key] for key in ("center", "size", "heading", "template"))
        )
        write_results(tmp_path, frame, to_results(frustums, indices, *boxes))
        has_frustum = (truth.box2d[:, None] == frustums.objects.box2d[indices]).all(-1).any(-1)
        copied.append(truth.select(has_frustum))

    results = read_result_directory(tmp_path, frustums.frames)
    assert_same_boxes(Objects.join(results).box, Objects.join(copied).box)
    ours, expected = (
        compute_average_precision(labels, results),
        compute_average_precision(labels, copied),
    )
    assert ours["Car"]["3d"]["moderate"]["R40"] > 95
    for name in CLASSES:
        for kind in ("2d", "bev", "3d"):
            assert ours[name][kind] == expected[name][kind]
        # The alpha in real labels is only close to ry - atan2(x, z).
        assert ours[name]["aos"]["hard"] == pytest.approx(expected[name]["aos"]["hard"], abs=0.05)
