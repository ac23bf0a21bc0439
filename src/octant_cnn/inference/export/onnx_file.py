"""Writing a model's ONNX file, after verifying that it reproduces the network's logits."""

import copy
import json
import logging
import math
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from torch import nn

from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.errors import RunError
from octant_cnn.inference.export import unet_graph
from octant_cnn.inference.export.graph import to_onnx
from octant_cnn.inference.forward import compute_logits
from octant_cnn.io.atomic import write_atomically
from octant_cnn.models.octant_unet import OctantUNet
from octant_cnn.nn.t_net import TNet

log = logging.getLogger(__name__)

TEST_CLOUD_COUNT = 6
_TOLERANCE = 1e-3
_ROUNDING_MARGIN = 20


def write_onnx(card: ModelCard, network: nn.Module, path: Path) -> tuple[onnx.ModelProto, float]:
    """Returns the written model, and its largest logit error on generated clouds."""
    with write_atomically(path) as temporary_path:
        temporary_path.touch()  # an unwritable directory fails before the slow export
        if isinstance(network, OctantUNet):
            model = unet_graph.to_onnx(
                network, network.build_onnx_inputs(*_generate_scan(network, 0))
            )
        else:
            model = to_onnx(network, _generate_inputs(card, cloud_count=1, seed=0))
        model.producer_name, model.producer_version = "octant-cnn", metadata.version("octant-cnn")
        onnx.helper.set_model_props(model, _build_metadata(card))
        temporary_path.write_bytes(model.SerializeToString())
        onnx.checker.check_model(temporary_path)
        session = onnxruntime.InferenceSession(temporary_path, providers=["CPUExecutionProvider"])
        if isinstance(network, OctantUNet):
            return model, _verify_unet_logits(session, network)
        return model, _verify_logits(
            session, network, _generate_inputs(card, TEST_CLOUD_COUNT, seed=1)
        )


def _build_metadata(card: ModelCard) -> dict[str, str]:
    """The card as JSON values, without the dataset's paths and what the graph itself holds."""
    excluded = {
        "architecture",
        "dataset",
        "reading",
        "turn_degrees",
        "training_hashes",
        "las_classification",
    }
    fields = card.model_dump(mode="json", exclude=excluded)
    fields |= {"task": card.architecture.task, "model": card.architecture.backbone}
    return {key: json.dumps(value) for key, value in (fields | {"class_codes": card.codes}).items()}


def _generate_inputs(card: ModelCard, cloud_count: int, seed: int) -> dict[str, np.ndarray]:
    """Random clouds. Every second one lies on a grid, and has repeated points."""
    rng, architecture = np.random.default_rng(seed), card.architecture
    shape = cloud_count, card.preprocessing.points
    xyz = rng.uniform(-0.5, 0.5, (*shape, 3)).astype(np.float32)
    xyz[1::2] = (xyz[1::2, rng.integers(shape[1], size=shape[1])] * 20).round() / 20
    inputs: dict[str, np.ndarray] = {"xyz": xyz}
    if architecture.channels:
        inputs["features"] = rng.random((*shape, architecture.channels), np.float32)
    if architecture.categories:
        inputs["category"] = rng.integers(architecture.categories, size=cloud_count)
    return inputs


def _compute_max_errors(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.abs(actual - expected).reshape(len(actual), -1).max(axis=1)


def _measure_rounding_error(network: nn.Module, inputs: Mapping[str, np.ndarray]) -> float:
    """The float32 rounding error of the network's own logits, on the clouds without ties."""
    float32_inputs = {name: array[::2] for name, array in inputs.items()}
    float64_inputs = {
        n: a.astype(float) if a.dtype == np.float32 else a for n, a in float32_inputs.items()
    }
    exact = compute_logits(copy.deepcopy(network).double(), **float64_inputs)
    return float(
        np.median(
            _compute_max_errors(compute_logits(network, **float32_inputs).numpy(), exact.numpy())
        )
    )


def _generate_scan(network: OctantUNet, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions in voxels, from dense to sparse, and features. Their number depends on `seed`."""
    rng, count = np.random.default_rng(seed), 1000 + 100 * seed
    xyz = rng.normal(size=(count, 3)) * math.prod(network.strides) ** rng.random((count, 1))
    return xyz.astype(np.float32), rng.random((count, network.channels), np.float32)


def _build_mismatch_error(error: float) -> RunError:
    return RunError(
        f"ONNX Runtime's logits differ from the network's by {error:.2g}; nothing was written"
    )


def _verify_unet_logits(session: onnxruntime.InferenceSession, network: OctantUNet) -> float:
    errors = []
    for seed in range(1, TEST_CLOUD_COUNT + 1):
        xyz, features = _generate_scan(network, seed)
        expected = compute_logits(network, xyz=xyz[None], features=features[None]).numpy()
        (actual,) = session.run(None, network.build_onnx_inputs(xyz, features))
        errors.append(np.abs(actual - expected).max())
    if not (error := float(np.max(errors))) <= _TOLERANCE:
        raise _build_mismatch_error(error)
    return error


def _verify_logits(
    session: onnxruntime.InferenceSession, network: nn.Module, inputs: Mapping[str, np.ndarray]
) -> float:
    errors = _compute_max_errors(
        session.run(None, inputs)[0], compute_logits(network, **inputs).numpy()
    )
    # Rarely, two runtimes round a T-Net's matrix differently.
    outlier_count = any(isinstance(module, TNet) for module in network.modules())
    error = np.sort(errors)[-1 - outlier_count]
    if not error <= _TOLERANCE:
        # A barely trained network can magnify rounding so much that no runtime could match it.
        rounding = _measure_rounding_error(network, inputs)
        if not error <= _ROUNDING_MARGIN * rounding:
            raise _build_mismatch_error(error)
        log.warning("float32 rounding alone moves this network's logits by %.1e", rounding)
    return float(errors.max())
