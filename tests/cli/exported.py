"""Models to export, and the comparison of an ONNX file with its model."""

import numpy as np
import onnxruntime
import torch

import octant_cnn
from octant_cnn.checkpoint.serialization import save_model
from octant_cnn.data.synthetic.shapes import generate_shapes
from octant_cnn.inference.forward import compute_logits

SMALL = ["dataset=demo", "budget=smoke"]


def save_random_model(directory, overrides, has_nan_weights=False):
    """Save a model with random weights and only its outer stages, to keep the export short."""
    task, _ = octant_cnn.build([*SMALL, *overrides])
    sizes = task.card.architecture.sizes
    for owner in (sizes, sizes.get("encoder", {})):
        for key in {"stages", "search_radii", "decoder_widths"} & set(owner):
            del owner[key][1:-1]
    network = task.card.architecture.build()
    for tensor in network.state_dict().values():
        if tensor.is_floating_point():
            tensor += torch.nan if has_nan_weights else 0.1 * torch.randn_like(tensor)
    save_model(directory / "model.pt", task.card, network)
    return directory / "model.pt"


def generate_test_inputs(model):
    """Shapes that are unchanged, quantised to a grid, planar, or of five repeated points."""
    point_count, architecture = model.card.preprocessing.points, model.card.architecture
    rng = np.random.default_rng(7)
    xyz = generate_shapes(9, 1, point_count, seed=7).train.xyz.reshape(9, point_count, 3)
    xyz[2:] = (xyz[2:] * 10).round() / 10
    xyz[-2, :, 2] = 0
    xyz[-1] = np.resize(xyz[-1, :5], (point_count, 3))
    inputs = {"xyz": xyz}
    if architecture.channels:
        inputs["features"] = rng.random((len(xyz), point_count, architecture.channels), np.float32)
    if architecture.categories:
        inputs["category"] = np.arange(len(xyz)) % architecture.categories
    return inputs


def assert_same_logits(model, file):
    inputs = generate_test_inputs(model)
    (actual,) = onnxruntime.InferenceSession(file).run(["logits"], inputs)
    np.testing.assert_allclose(actual, compute_logits(model.network, **inputs), atol=1e-3, rtol=0)
    assert np.ptp(actual, axis=0).max() > 0.05, "logits that ignore the cloud would prove nothing"
